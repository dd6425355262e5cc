// A GELU, for the rewrite beside this file: F.gelu becomes its tanh form.
!v = tensor<?xf32, #kiln.shape<"n">>

func.func @forward(%x: !v) -> !v {
  %root = kiln.constant 1.41421356 : f32 -> !v
  %0 = kiln.map div %x, %root : (!v, !v) -> !v
  %1 = kiln.map erf %0 : (!v) -> !v
  %one = kiln.constant 1.0 : f32 -> !v
  %2 = kiln.map add %1, %one : (!v, !v) -> !v
  %3 = kiln.map mul %2, %x : (!v, !v) -> !v
  %half = kiln.constant 0.5 : f32 -> !v
  %4 = kiln.map mul %half, %3 : (!v, !v) -> !v
  return %4 : !v
}
