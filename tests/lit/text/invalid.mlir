// RUN: shardpass-opt %s -split-input-file -verify-diagnostics

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{%1 is not defined before this use}}
  %0 = stablehlo.abs %1 : tensor<f32>
  %1 = stablehlo.abs %s : tensor<f32>
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  %0 = stablehlo.abs %s : tensor<f32>
  // expected-error@+1 {{%0 is already defined}}
  %0 = stablehlo.abs %s : tensor<f32>
  return
}

// -----

func.func @f(%s: tensor<f32>, %i: tensor<i32>) {
  %0 = stablehlo.abs %s : tensor<f32>
  // expected-error@+1 {{%i is used as tensor<f32>, but its type is tensor<i32>}}
  %1 = stablehlo.abs %i : tensor<f32>
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{the op's results number 1, not 2}}
  %0:2 = stablehlo.abs %s : tensor<f32>
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{%s has no #1; its last is #0}}
  %0 = stablehlo.abs %s#1 : tensor<f32>
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{unknown op 'stablehlo.tanhh'; did you mean 'stablehlo.tanh'?}}
  %0 = stablehlo.tanhh %s : tensor<f32>
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{the location #nowhere is never defined}}
  %0 = stablehlo.abs %s : tensor<f32> loc(#nowhere)
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{the attribute 'a' is given twice}}
  %0 = stablehlo.abs %s {a, a} : tensor<f32>
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{expected more after ',', found ':'}}
  %0 = stablehlo.abs %s, : tensor<f32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{there is no function @g}}
  call @g() : () -> ()
  return
}

// -----

func.func @f(%s: tensor<f32>) {
  // expected-error@+1 {{must be the last of its block}}
  return %s : tensor<f32>
  return
}

// -----

func.func @f() -> tensor<f32> {
  // expected-error@+1 {{the values returned from @f must have types (tensor<f32>), not ()}}
  return
}

// -----

func.func private @f()
// expected-error@+1 {{@f is already defined}}
func.func private @f()

// -----

// expected-error@+1 {{must have a body, or be private}}
func.func @f()

// -----

// expected-error@+1 {{this string does not end on its line}}
module attributes {my.text = "open} {}

// -----

// expected-error@+1 {{expected a float of type f32, found '1'; write 1.0}}
%0 = stablehlo.constant dense<1> : tensor<f32>

// -----

// expected-error@+1 {{256 does not fit in 8 bits}}
%0 = stablehlo.constant dense<256> : tensor<i8>

// -----

// expected-error@+1 {{-1 does not fit in 8 unsigned bits}}
%0 = stablehlo.constant dense<-1> : tensor<ui8>

// -----

// expected-error@+1 {{0x1FFFF does not fit in 16 unsigned bits}}
%0 = stablehlo.constant dense<0x1FFFF> : tensor<f16>

// -----

// expected-error@+1 {{a tensor<3xi32> has 3 elements, but the literal has 2}}
%0 = stablehlo.constant dense<[1, 2]> : tensor<3xi32>

// -----

// expected-error@+1 {{the brackets and commas of the literal do not make a tensor<2x2xi32>}}
%0 = stablehlo.constant dense<[[1, 2], [3], [4]]> : tensor<2x2xi32>

// -----

// expected-error@+1 {{a tensor<3xi8> takes 3 bytes, but the literal has 2}}
%0 = stablehlo.constant dense<"0x0102"> : tensor<3xi8>

// -----

// expected-error@+1 {{the text lacks the data of the constant '__elided__'; print it without eliding constants}}
%0 = stablehlo.constant dense_resource<__elided__> : tensor<3xi8>

// -----

// expected-error@+1 {{unknown op 'vendor.op'; to keep it, pass -allow-unregistered-dialect, or allow_unregistered=True in Python}}
"vendor.op"() : () -> ()

// -----

// expected-error@+1 {{quantized types are not supported; export with plain integer and float types}}
func.func private @f(tensor<2x!quant.uniform<i8:f32, 0.5>>)
