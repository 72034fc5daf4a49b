module @"a module" attributes {my.arrays = [array<i1: true, false>, array<i32>, array<f32: 1.500000e+00>], my.flag, my.list = [1, 2.000000e+00, 3 : i8, true, unit, [], {a = -1 : index, b}], my.nan = 0x7FC00000 : f32, "my.odd name" = "tab\09\22\C3\A9\FF", my.symbol = @a::@"b c", my.types = [(i32, si8) -> (), tuple<>, none, tensor<*xf32>, !vendor.thing<a -> b>], my.vendor = [#vendor<"text">, #vendor.tile<[8, 128] {k = "v>"}>, #vendor.bare, #vendor.typed<1> : i32]} {
  func.func private @declared(tensor<f32> {my.a = 1 : i64}, i32) -> (tensor<f32> {my.b}) attributes {my.c}
}
