// RUN: shardpass-opt %s -p 'shardpass-narrow-indices{bits=16}' | filecheck %s --check-prefix=SIXTEEN
// RUN: shardpass-opt %s -p 'shardpass-narrow-indices{enabled=false}' | filecheck %s --check-prefix=OFF
// RUN: not shardpass-opt %s -p 'shardpass-narrow-indices{bits=24}' 2>&1 | filecheck %s --check-prefix=BAD

// BAD: bits must be 16 or 32, not 24

// SIXTEEN: kernel.parallel (%i: i16 < 64, %j: i16 < 64)
// SIXTEEN: kernel.store %zero, %out[%i * 64 + %j]
// OFF:     kernel.parallel (%i: i64 < 64, %j: i32 < 64)
// OFF:     kernel.store %zero, %out[%i * 64 + i64(%j)]
kernel.func @small(%out: !kernel.buffer<f32, 4096>) {
  kernel.parallel (%i: i64 < 64, %j: i32 < 64) {
    %zero = kernel.constant 0.0 : f32
    kernel.store %zero, %out[%i * 64 + i64(%j)]
  }
}

// What does not fit the target keeps its declared type.
// SIXTEEN: kernel.parallel (%i: i64 < 256, %j: i64 < 256)
kernel.func @medium(%out: !kernel.buffer<f32, 65536>) {
  kernel.parallel (%i: i64 < 256, %j: i64 < 256) {
    %zero = kernel.constant 0.0 : f32
    kernel.store %zero, %out[%i * 256 + %j]
  }
}
