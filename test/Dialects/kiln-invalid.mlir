// RUN: kiln-opt %s --split-input-file --verify-diagnostics

func.func @f() {
  // expected-error @below {{needs a parameter or weight of its type}}
  %0 = kiln.read @missing : tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a number of the result's dtype}}
  %0 = kiln.constant 1 : i32 -> tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a result of shape [4] and dtype i64}}
  %0 = kiln.size <3> : tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a dimension below the rank}}
  %0 = kiln.iota dim 1 : tensor<4xi64>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs 2 operands}}
  %0 = kiln.map add %v : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %m: tensor<2x4xf32>) {
  // expected-error @below {{needs operands of one shape}}
  %0 = kiln.map add %v, %m : (tensor<4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%i: tensor<4xi64>, %v: tensor<4xf32>) {
  // expected-error @below {{needs operands of one dtype}}
  %0 = kiln.map add %i, %v : (tensor<4xi64>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs a bool condition}}
  %0 = kiln.map select %v, %v, %v : (tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%i: tensor<4xi64>) {
  // expected-error @below {{needs a dtype that exp takes, not i64}}
  %0 = kiln.map exp %i : (tensor<4xi64>) -> tensor<4xi64>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs to keep the number of elements}}
  %0 = kiln.reshape %v : (tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>) {
  // expected-error @below {{needs each dimension once}}
  %0 = kiln.permute %m [0, 0] : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs each input size to be 1 or the result's}}
  %0 = kiln.broadcast %v : (tensor<4xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs to stay in bounds}}
  %0 = kiln.slice %v dim 0 start <1> step <1> : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs a positive stride and dilation}}
  %0 = kiln.window %v dim 0 stride 0 dilation 1 : (tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs an operand}}
  %0 = kiln.concat dim 0 : () -> tensor<4xf32>
  return
}

// -----

func.func @f(%i: tensor<4xi64>, %v: tensor<4xf32>) {
  // expected-error @below {{needs operands that differ from the result only along 'dim'}}
  %0 = kiln.concat %i, %v dim 0 : (tensor<4xi64>, tensor<4xf32>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>, %v: tensor<4xf32>) {
  // expected-error @below {{needs an update, starts and steps of the base's rank}}
  %0 = kiln.insert %v into %m starts <0> steps <1>
      : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs positive steps}}
  %0 = kiln.insert %v into %v starts <0> steps <0>
      : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{needs an entry of 'dims' per dimension}}
  %0 = kiln.gather %m[%i] dims [-1] : (tensor<2x4xf32>, tensor<4xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>, %i: tensor<4xi64>) {
  // expected-error @below {{needs an index tensor per -1 in 'dims'}}
  %0 = kiln.gather %m[%i] dims [-1, -1] : (tensor<2x4xf32>, tensor<4xi64>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%v: tensor<4xf32>, %b: tensor<4xi1>) {
  // expected-error @below {{needs i64 indices of shape [4]}}
  %0 = kiln.scatter %v into %v[%b] dims [-1]
      : (tensor<4xf32>, tensor<4xf32>, tensor<4xi1>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>) {
  // expected-error @below {{needs ascending 'dims'}}
  %0 = kiln.reduce sum %m dims [1, 0] : (tensor<2x4xf32>) -> tensor<1x1xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>) {
  // expected-error @below {{needs a dimension}}
  %0 = kiln.reduce sum %m dims [] : (tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%i: tensor<4xi64>) {
  // expected-error @below {{needs a float input of rank 1 or more}}
  %0 = kiln.softmax %i : (tensor<4xi64>) -> tensor<4xi64>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>, %v: tensor<4xf32>) {
  // expected-error @below {{needs operands of one rank, 2 or more}}
  %0 = kiln.matmul %m, %v : (tensor<2x4xf32>, tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>) {
  // expected-error @below {{needs equal batch and inner sizes}}
  %0 = kiln.matmul %m, %m : (tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%c: tensor<1x2x4xf32>) {
  // expected-error @below {{needs a stride, padding and dilation per spatial dimension}}
  %0 = kiln.conv %c, %c strides [] padding [0] dilations [1] groups 1
      : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return
}

// -----

func.func @f(%c: tensor<1x2x4xf32>) {
  // expected-error @below {{needs channels that divide into its groups}}
  %0 = kiln.conv %c, %c strides [1] padding [0] dilations [1] groups 2
      : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return
}

// -----

func.func @f(%c: tensor<1x2x4xf32>) {
  // expected-error @below {{needs positive strides and dilations, and no negative padding}}
  %0 = kiln.conv %c, %c strides [1] padding [-1] dilations [1] groups 1
      : (tensor<1x2x4xf32>, tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return
}

// -----

func.func @f(%m: tensor<2x4xf32>) {
  // expected-error @below {{needs a bias of the scores' type}}
  %0 = kiln.attention %m, %m, %m bias %m scale 1.0
      : (tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>, tensor<2x4xf32>) -> tensor<2x4xf32>
  return
}

// -----

func.func @f(%i: tensor<4xi64>) {
  // expected-error @below {{needs a 0-dim i64 tensor}}
  kiln.bind "n" = %i : tensor<4xi64>
  return
}

// -----

func.func @f(%v: tensor<4xf32>) {
  // expected-error @below {{needs a state of its rank and dtype}}
  kiln.write_state @missing = %v : tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a yielded size per defined symbol}}
  kiln.if <1> defines ["n"] { kiln.yield <> } else { kiln.yield <1> }
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a tensor of each result's rank and dtype}}
  %0 = kiln.if <1> defines [] -> tensor<4xf32> { kiln.yield <> } else { kiln.yield <> }
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs an initial value per defined symbol}}
  kiln.while <1> defines ["i"] = <> () : () -> () { kiln.yield <1> }
  return
}

// -----

// expected-error @below {{needs a parameter as its initial value}}
kiln.state @s = @missing

// -----

// expected-error @below {{needs data of a fixed shape and a Kiln dtype}}
kiln.param @w names [] = dense<1> : tensor<4xi4>

// -----

// expected-error @below {{cannot read the size expression 'n +'}}
func.func private @f(tensor<?xf32, #kiln.shape<"n +">>)

// -----

func.func @f() {
  // expected-error @below {{needs the name of a C function}}
  %0 = kiln.extern "not a name"() : () -> tensor<4xf32>
  return
}

// -----

func.func @f() {
  // expected-error @below {{needs a result}}
  kiln.extern "f"() : () -> ()
  return
}
