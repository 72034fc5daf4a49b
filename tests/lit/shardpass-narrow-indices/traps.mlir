// RUN: shardpass-opt %s -p shardpass-narrow-indices -verify-diagnostics | filecheck %s

// Both factors fit, and their product does not.
// CHECK-LABEL: kernel.func @product(
// CHECK-NEXT:    kernel.parallel (%row: i64 < 319)
// CHECK-NEXT:      kernel.parallel (%column: i64 < 7864320)
kernel.func @product(%out: !kernel.buffer<i8, 2508718080>) {
  kernel.parallel (%row: i64 < 319) {
    kernel.parallel (%column: i64 < 7864320) {
      %zero = kernel.constant 0 : i8
      kernel.store %zero, %out[%row * 7864320 + %column]
    }
  }
}

// A loaded i32 times a stride can be anything. Only the variable that meets it stays wide, and takes a cast elsewhere.
// CHECK-LABEL: kernel.func @loaded_index(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 8, %j: i64 < 4096)
// CHECK-NEXT:      kernel.load %rows[%i]
// CHECK-NEXT:      kernel.load %table[i64(%row) * 4096 + %j]
// CHECK-NEXT:      kernel.store %x, %out[%i * 4096 + i32(%j)]
kernel.func @loaded_index(%table: !kernel.buffer<f32, ?>, %rows: !kernel.buffer<i32, 8>, %out: !kernel.buffer<f32, 32768>) {
  kernel.parallel (%i: i64 < 8, %j: i64 < 4096) {
    %row = kernel.load %rows[%i] : i32
    %x = kernel.load %table[i64(%row) * 4096 + %j] : f32
    kernel.store %x, %out[%i * 4096 + %j]
  }
}

// A clamp bounds it. The clamp itself stays in 64 bits: truncating first would send 2^32 to row 0.
// CHECK-LABEL: kernel.func @clamped_index(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 8, %j: i32 < 4096)
// CHECK:           kernel.load %table[i32(min(max(%row, 0), 99) * 4096) + %j]
kernel.func @clamped_index(%table: !kernel.buffer<f32, ?>, %rows: !kernel.buffer<i64, 8>, %out: !kernel.buffer<f32, 32768>) {
  kernel.parallel (%i: i64 < 8, %j: i64 < 4096) {
    %row = kernel.load %rows[%i] : i64
    %x = kernel.load %table[min(max(%row, 0), 99) * 4096 + %j] : f32
    kernel.store %x, %out[%i * 4096 + %j]
  }
}

// Every buffer fits, but the position in a fused reshape of a broadcast does not.
// CHECK-LABEL: kernel.func @fused_address(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 100000)
kernel.func @fused_address(%in: !kernel.buffer<f32, 7>, %out: !kernel.buffer<f32, 100000>) {
  kernel.parallel (%i: i64 < 100000) {
    %x = kernel.load %in[%i * 100000 mod 7] : f32
    kernel.store %x, %out[%i]
  }
}

// Every buffer fits, but the position in a padded tensor does not. Wrapped, row 4 would seem to be inside.
// CHECK-LABEL: kernel.func @padded_address(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 8)
kernel.func @padded_address(%in: !kernel.buffer<f32, 1>, %out: !kernel.buffer<f32, 8>) {
  kernel.parallel (%i: i64 < 8) {
    %inside = kernel.within %i * 1073741824 < 1
    kernel.if %inside {
      %x = kernel.load %in[0] : f32
      kernel.store %x, %out[%i]
    }
  }
}

// A constant below -2^31, although the final index is small.
// CHECK-LABEL: kernel.func @negative_offset(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 8)
kernel.func @negative_offset(%out: !kernel.buffer<i8, 8>) {
  kernel.parallel (%i: i64 < 8) {
    %zero = kernel.constant 0 : i8
    kernel.store %zero, %out[max(%i + -2147483649, %i)]
  }
}

// Every index fits, but the increment after the last one does not.
// CHECK-LABEL: kernel.func @final_increment(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 2147483648)
kernel.func @final_increment(%out: !kernel.buffer<i8, 2147483648>) {
  kernel.parallel (%i: i64 < 2147483648) {
    %zero = kernel.constant 0 : i8
    kernel.store %zero, %out[%i]
  }
}

// The extent fits, but not once it is rounded up to a whole block of 256.
// CHECK-LABEL: kernel.func @rounded_grid(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 2147483600)
kernel.func @rounded_grid(%out: !kernel.buffer<i8, 2147483600>) {
  kernel.parallel (%i: i64 < 2147483600) {
    %zero = kernel.constant 0 : i8
    kernel.store %zero, %out[%i]
  }
}

// The longest loop that leaves the promised headroom.
// CHECK-LABEL: kernel.func @longest(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 2080374783)
kernel.func @longest(%out: !kernel.buffer<i8, 2080374783>) {
  kernel.parallel (%i: i64 < 2080374783) {
    %zero = kernel.constant 0 : i8
    kernel.store %zero, %out[%i]
  }
}

// No index is large, but a backend may flatten the loop.
// CHECK-LABEL: kernel.func @flattened(
// CHECK:           kernel.reduce [add] (%i: i64 < 65536, %j: i64 < 65536)
kernel.func @flattened(%in: !kernel.buffer<f32, 131072>, %out: !kernel.buffer<f32, 1>) {
  kernel.parallel () {
    %sum = kernel.reduce [add] (%i: i64 < 65536, %j: i64 < 65536) -> f32 {
      %x = kernel.load %in[%i + %j] : f32
      kernel.yield %x
    }
    kernel.store %sum, %out[0]
  }
}

// 2^30 elements fit, but their bytes do not.
// CHECK-LABEL: kernel.func @bytes(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 1073741824)
kernel.func @bytes(%out: !kernel.buffer<f32, 1073741824>) {
  kernel.parallel (%i: i64 < 1073741824) {
    %zero = kernel.constant 0.0 : f32
    kernel.store %zero, %out[%i]
  }
}

// Indices are signed, so 3 * 10^9 does not fit.
// CHECK-LABEL: kernel.func @only_unsigned(
// CHECK-NEXT:    kernel.parallel (%i: i64 < 4)
kernel.func @only_unsigned(%out: !kernel.buffer<i8, 3000000001>) {
  kernel.parallel (%i: i64 < 4) {
    %zero = kernel.constant 0 : i8
    kernel.store %zero, %out[%i * 1000000000]
  }
}

// An iota shifted by 40 is data: it stays i64 while its loop narrows.
// CHECK-LABEL: kernel.func @wide_data(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 8)
// CHECK-NEXT:      kernel.index %i : i64
// CHECK-NEXT:      kernel.constant 40 : i64
// CHECK-NEXT:      kernel.apply shift_left(%iota, %forty) : i64
kernel.func @wide_data(%out: !kernel.buffer<i64, 8>) {
  kernel.parallel (%i: i64 < 8) {
    %iota = kernel.index %i : i64
    %forty = kernel.constant 40 : i64
    %x = kernel.apply shift_left(%iota, %forty) : i64
    kernel.store %x, %out[%i]
  }
}

// The type of the elements says nothing about the index.
// CHECK-LABEL: kernel.func @wide_elements(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 1000)
// CHECK-NEXT:      kernel.load %in[999 - %i] : i64
kernel.func @wide_elements(%in: !kernel.buffer<i64, 1000>, %out: !kernel.buffer<i64, 1000>) {
  kernel.parallel (%i: i64 < 1000) {
    %x = kernel.load %in[999 - %i] : i64
    kernel.store %x, %out[%i]
  }
}

// An extent is an expression too.
// CHECK-LABEL: kernel.func @triangle(
// CHECK-NEXT:    kernel.parallel (%i: i32 < %n)
// CHECK-NEXT:      kernel.parallel (%j: i32 < i32(%n) - %i)
kernel.func @triangle(%out: !kernel.buffer<i8, ?>, %n: i64 <= 100) {
  kernel.parallel (%i: i64 < %n) {
    kernel.parallel (%j: i64 < %n - %i) {
      %zero = kernel.constant 0 : i8
      kernel.store %zero, %out[%i * 100 + %j]
    }
  }
}

// A declared type that leaves its loop no headroom is kept, with a warning.
// CHECK-LABEL: kernel.func @declared_too_tight(
// CHECK-NEXT:    kernel.parallel (%i: i32 < 2147483647)
kernel.func @declared_too_tight(%out: !kernel.buffer<i8, ?>) {
  // expected-warning @below {{as a trip count rounded up, which overflows i32}}
  kernel.parallel (%i: i32 < 2147483647) {
    %zero = kernel.constant 0 : i8
    kernel.store %zero, %out[%i]
  }
}
