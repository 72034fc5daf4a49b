// RUN: shardpass-opt %s | filecheck %s

// CHECK-LABEL: kernel.func @expressions(%n: i64 <= 16, %m: i32) {
kernel.func @expressions(%n: i64 <= 16, %m: i32) {
  // CHECK-NEXT: kernel.constant 1.0 : f32
  %one = kernel.constant 1 : f32
  // CHECK-NEXT: kernel.constant -inf : f32
  %low = kernel.constant bits 0xFF800000 : f32
  // CHECK-NEXT: kernel.parallel (%i: i64 < %n, %j: i32 < %m) {
  kernel.parallel (%i: i64 < %n, %j: i32 < %m) {
    // Only the parentheses that change the order are kept.
    // CHECK-NEXT: kernel.index %i * %n + 3 - (%i - 1) : i64
    %a = kernel.index ((%i * %n) + 3) - (%i - 1) : i64
    // CHECK-NEXT: kernel.index (%i + 1) div 2 * (%i mod 3) : i64
    %b = kernel.index ((%i + 1) div 2) * (%i mod 3) : i64
    // CHECK-NEXT: kernel.within min(i64(%j * -2), %i) < %n
    %c = kernel.within min(i64(%j * -2), %i) < %n
    // An empty yield is not printed.
    // CHECK-NEXT: }
    kernel.yield
  }
}
