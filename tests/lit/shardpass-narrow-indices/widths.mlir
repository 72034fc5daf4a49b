// RUN: shardpass-opt %s -p shardpass-narrow-indices -verify-diagnostics | filecheck %s
// RUN: shardpass-opt %s -p shardpass-narrow-indices,shardpass-narrow-indices | filecheck %s

// A declared i32 is trusted.
// CHECK-LABEL: kernel.func @symbolic_i32(
// CHECK-NEXT:    kernel.parallel (%i: i32 < %n, %j: i32 < %m)
// CHECK-NEXT:      kernel.load %a[%i * %m + %j]
kernel.func @symbolic_i32(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>, %n: i32, %m: i32) {
  kernel.parallel (%i: i32 < %n, %j: i32 < %m) {
    %x = kernel.load %a[%i * %m + %j] : f32
    %y = kernel.load %b[%i * %m + %j] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * %m + %j]
  }
}

// Nothing is known of n and m.
// CHECK-LABEL: kernel.func @symbolic_i64(
// CHECK-NEXT:    kernel.parallel (%i: i64 < %n, %j: i64 < %m)
// CHECK-NEXT:      kernel.load %a[%i * %m + %j]
kernel.func @symbolic_i64(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>, %n: i64, %m: i64) {
  kernel.parallel (%i: i64 < %n, %j: i64 < %m) {
    %x = kernel.load %a[%i * %m + %j] : f32
    %y = kernel.load %b[%i * %m + %j] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * %m + %j]
  }
}

// Already narrow.
// CHECK-LABEL: kernel.func @small_i32(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 2, %j: i32 < 2, %k: i32 < 2)
// CHECK-NEXT:      kernel.load %a[%i * 4 + %j * 2 + %k]
kernel.func @small_i32(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>) {
  kernel.parallel (%i: i32 < 2, %j: i32 < 2, %k: i32 < 2) {
    %x = kernel.load %a[%i * 4 + %j * 2 + %k] : f32
    %y = kernel.load %b[%i * 4 + %j * 2 + %k] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * 4 + %j * 2 + %k]
  }
}

// Proven to fit.
// CHECK-LABEL: kernel.func @small_i64(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 2, %j: i32 < 2, %k: i32 < 2)
// CHECK-NEXT:      kernel.load %a[%i * 4 + %j * 2 + %k]
kernel.func @small_i64(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>) {
  kernel.parallel (%i: i64 < 2, %j: i64 < 2, %k: i64 < 2) {
    %x = kernel.load %a[%i * 4 + %j * 2 + %k] : f32
    %y = kernel.load %b[%i * 4 + %j * 2 + %k] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * 4 + %j * 2 + %k]
  }
}

// Never promoted, but we warn.
// CHECK-LABEL: kernel.func @huge_i32(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 65536, %j: i32 < 65536)
// CHECK-NEXT:      kernel.load %a[%i * 65536 + %j]
kernel.func @huge_i32(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>) {
  kernel.parallel (%i: i32 < 65536, %j: i32 < 65536) {
    // expected-warning @below {{%i * 65536 can reach 4294901760, which overflows i32}}
    %x = kernel.load %a[%i * 65536 + %j] : f32
    %y = kernel.load %b[%i * 65536 + %j] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * 65536 + %j]
  }
}

// 2^32 elements.
// CHECK-LABEL: kernel.func @huge_i64(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 65536, %j: i64 < 65536)
// CHECK-NEXT:      kernel.load %a[%i * 65536 + %j]
kernel.func @huge_i64(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>) {
  kernel.parallel (%i: i64 < 65536, %j: i64 < 65536) {
    %x = kernel.load %a[%i * 65536 + %j] : f32
    %y = kernel.load %b[%i * 65536 + %j] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * 65536 + %j]
  }
}

// Declared bounds give the proof. Parameters keep their types.
// CHECK-LABEL: kernel.func @bounded(
// CHECK-NEXT:    kernel.parallel (%i: i32 < %n, %j: i32 < %m)
// CHECK-NEXT:      kernel.load %a[%i * i32(%m) + %j]
kernel.func @bounded(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>, %n: i64 <= 4096, %m: i64 <= 4096) {
  kernel.parallel (%i: i64 < %n, %j: i64 < %m) {
    %x = kernel.load %a[%i * %m + %j] : f32
    %y = kernel.load %b[%i * %m + %j] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * %m + %j]
  }
}

// The bounds allow an overflow.
// CHECK-LABEL: kernel.func @bounded_too_high(
// CHECK-NEXT:    kernel.parallel (%i: i64 < %n, %j: i64 < %m)
// CHECK-NEXT:      kernel.load %a[%i * %m + %j]
kernel.func @bounded_too_high(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>, %n: i64 <= 65536, %m: i64 <= 65536) {
  kernel.parallel (%i: i64 < %n, %j: i64 < %m) {
    %x = kernel.load %a[%i * %m + %j] : f32
    %y = kernel.load %b[%i * %m + %j] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * %m + %j]
  }
}

// A stride with no bound keeps every variable of its expression wide.
// CHECK-LABEL: kernel.func @symbolic_stride(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 2, %j: i64 < 2)
// CHECK-NEXT:      kernel.load %a[%i * %m + %j]
kernel.func @symbolic_stride(%a: !kernel.buffer<f32, ?>, %b: !kernel.buffer<f32, ?>, %c: !kernel.buffer<f32, ?>, %m: i64) {
  kernel.parallel (%i: i64 < 2, %j: i64 < 2) {
    %x = kernel.load %a[%i * %m + %j] : f32
    %y = kernel.load %b[%i * %m + %j] : f32
    %z = kernel.apply add(%x, %y) : f32
    kernel.store %z, %c[%i * %m + %j]
  }
}
