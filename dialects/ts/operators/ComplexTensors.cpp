// Making complex tensors, and their views, conversions and properties.

#include "dialects/ts/operators/ComplexFamilies.h"
#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

using llvm::StringRef;

namespace kiln::ts {
namespace {

using Kind = Datum::Kind;

void defineMakers(OperatorTable &table) {
  auto viewAsComplex = [](Tensor pairs) {
    requireLeastRank(pairs, 1);
    return complexTensor(withShape(pairs, shapeWith(pairs, -1, {2}), "the tensor of pairs"));
  };
  table.defineView("view_as_complex", viewAsComplex);
  table.defineDense("view_as_complex_copy", viewAsComplex);
  table.defineDense("complex", [](Tensor re, Tensor im) {
    requireSameDType(re, im);
    return Complex{re, im};
  });
  table.defineDense("polar", [](Tensor length, Tensor angle) {
    requireFloat(length);
    requireSameDType(length, angle);
    auto [re, im] = phasor(angle.widen());
    return Complex{length.widen() * re, length.widen() * im}.to(length.dtype());
  });
  table.define("Complex.{int,float,bool,Tensor}_{int,float,bool,Tensor}", complexNumber);
  table.define("{,as_}tensor.complex", [](Datum number, Datum dtype, Rest) {
    if (!dtype.is(Kind::None) && !partDTypeOf(dtype))
      reject("a complex number needs a complex dtype");
    return Complex::of(number, partDTypeOf(dtype).value_or(defaultDType()));
  });
}

/// Both parts are drawn at once, as pairs. Those of a normal number share its variance.
void defineNoise(OperatorTable &table) {
  for (StringRef name : {"rand", "randn", "rand_like", "randn_like"}) {
    dtypeArguments()[("aten::" + name).str()] = 1;
    defineComplexForm(table, name, [name](Datum like, Datum dtype, Rest options) -> Datum {
      bool takesTensor = name.ends_with("_like");
      auto draw = [&](const Datum &first, const Datum &code) {
        options.insert(options.begin(), {first, code});
        return callOperator(name, options).tensor();
      };
      if (!dtype.is(Kind::None) && !partDTypeOf(dtype))
        return draw(realPart(like), dtype);
      DType part = dtype.is(Kind::None) ? pairsOf(like).dtype() : *partDTypeOf(dtype);
      Shape shape = takesTensor ? realPart(like).tensor().shape() : as<Shape>(like);
      shape.push_back(2);
      Tensor pairs =
          draw(takesTensor ? Datum(full(shape, 0, part)) : toDatum(shape), toDatum(codeOf(part)));
      return complexTensor(name.starts_with("randn") ? pairs * std::sqrt(0.5) : pairs);
    }).dense();
  }
}

/// Makes of `pairs` the views that `view` is of `part`, a real tensor of the complex one's shape.
Tensor viewAlike(const Tensor &view, const Tensor &part, const Tensor &pairs) {
  if (view.value() == part.value())
    return pairs;
  mlir::Operation *op = view.value().getDefiningOp();
  if (!mlir::isa_and_present<ReshapeOp, PermuteOp, SliceOp, BroadcastOp, WindowOp>(op))
    unsupported("this view of a complex tensor");
  Tensor input = viewAlike(op->getOperand(0), part, pairs);
  Shape shape = view.shape();
  shape.push_back(2);
  if (auto permute = mlir::dyn_cast<PermuteOp>(op)) {
    Ints order(permute.getOrder());
    order.push_back(view.rank());
    return input.permute(order);
  }
  if (auto slice = mlir::dyn_cast<SliceOp>(op)) {
    auto dim = static_cast<int64_t>(slice.getDim());
    return input.slice(dim, slice.getStart(), shape[dim], slice.getStep());
  }
  if (auto window = mlir::dyn_cast<WindowOp>(op)) {
    auto dim = static_cast<int64_t>(window.getDim());
    return graph().transpose(graph().window(input, dim, shape[dim], view.size(-1),
                                            static_cast<int64_t>(window.getStride()),
                                            static_cast<int64_t>(window.getDilation())));
  }
  return mlir::isa<ReshapeOp>(op) ? graph().reshape(input, shape) : graph().broadcast(input, shape);
}

/// Every view of a real tensor is also one of a complex tensor.
void defineViewsOfPairs(OperatorTable &table) {
  for (StringRef name : table.names()) {
    const Operator &real = *table.lookup(name)->functional;
    if (real.aliasing() == Aliasing::None || real.aliasing() > Aliasing::IfContiguous)
      continue;
    defineComplexForm(table, name, [&real](Tensor pairs, Rest arguments) {
      Tensor part = pairs.at(-1, 0);
      arguments.insert(arguments.begin(), part);
      auto alike = [&](const Datum &view) {
        return complexTensor(viewAlike(view.tensor(), part, pairs));
      };
      Datum views = real.expand(arguments);
      return views.is(Kind::List) ? toDatum(llvm::map_to_vector(views.items(), alike))
                                  : alike(views);
    }).aliases(real.aliasing());
  }
}

void defineParts(OperatorTable &table) {
  table.define("view_as_real imag", [](Datum real) { return pairsOf(real); });
  table.defineDense("view_as_real_copy", [](Datum self) { return pairsOf(self); });
  defineComplexForm(table, "view_as_real", [](Tensor pairs) { return pairs; }).view();
  // Each is a slice of the pairs, so that a write reaches them.
  defineComplexForm(table, "real", [](Tensor pairs) { return pairs.at(-1, 0); }).view();
  defineComplexForm(table, "imag", [](Tensor pairs) { return pairs.at(-1, 1); }).view();
}

Complex conjugateOf(const Datum &self) {
  return conjugate(Complex::of(self, pairsOf(self).dtype()));
}

/// PyTorch conjugates lazily, in a view. Here that is a new tensor which may share its memory, so
/// that a write to either is refused if the other is read afterwards.
void defineConjugates(OperatorTable &table) {
  table.define("_conj _conj_physical", [](Datum self) { return self; });
  defineComplexForm(table, "{,_}conj_physical", conjugateOf).dense();
  defineComplexForm(table, "{,_}conj", conjugateOf).aliases(Aliasing::Unknown);
  defineComplexForm(table, "resolve_conj", [](Datum self) {
    return complexTensor(pairsOf(self));
  }).aliases(Aliasing::Unknown);
  defineComplexForm(table, "{mH,matrix_H}{,.a} adjoint", [](Datum self) {
    auto [re, im] = conjugateOf(self);
    return Complex{call("mT", re), call("mT", im)};
  }).aliases(Aliasing::Unknown);
}

int64_t dtypeCodeOf(const Datum &tensor) {
  return isComplex(tensor) ? complexCodeOf(pairsOf(tensor).dtype())
                           : codeOf(tensor.tensor().dtype());
}

/// `code` is the number of a dtype, or None. A real dtype drops the imaginary part.
Datum convert(const Datum &self, Datum code, bool copy, const Datum &format = {}) {
  if (code.is(Kind::None))
    code = toDatum(dtypeCodeOf(self));
  if (!copy && as<int64_t>(code) == dtypeCodeOf(self)) {
    if (as<std::optional<MemoryFormat>>(format).value_or(MemoryFormat::Preserve) ==
        MemoryFormat::Preserve)
      return self;
    Expansion::current().aliasing = Aliasing::Unknown;
  }
  if (std::optional<DType> part = partDTypeOf(code))
    return Complex::of(self, *part);
  auto [re, im] = Complex::of(self, as<DType>(code));
  return re.dtype() == DType::Bool ? re | im : re;
}

void defineCasts(OperatorTable &table) {
  auto define = [&](StringRef name, size_t dtypeArgument, Definition definition) {
    dtypeArguments()[("aten::" + name).str()] = dtypeArgument;
    defineComplexForm(table, name, std::move(definition));
  };
  define("to.dtype", 1, [](Datum self, Datum dtype, Ignored, bool copy, Datum format) {
    return convert(self, dtype, copy, format);
  });
  define("to.dtype_layout", 1,
         [](Datum self, Datum dtype, Ignored, Ignored, Ignored, Ignored, bool copy, Datum format) {
           return convert(self, dtype, copy, format);
         });
  define("to.device", 2, [](Datum self, Ignored, Datum dtype, Ignored, bool copy, Datum format) {
    return convert(self, dtype, copy, format);
  });
  define("to.prim_Device", 2, [](Datum self, Ignored, Datum dtype, Ignored, bool copy) {
    return convert(self, dtype, copy);
  });
  define("to.prim_dtype", 1,
         [](Datum self, Datum dtype, Ignored, bool copy) { return convert(self, dtype, copy); });
  define("_to_copy", 1, [](Datum self, Datum dtype, Rest) { return convert(self, dtype, true); });
  defineComplexForm(table, "to.other",
                    [](Datum self, Datum other, Ignored, bool copy, Datum format) {
                      return convert(self, toDatum(dtypeCodeOf(other)), copy, format);
                    });
  defineComplexForm(table, "type_as", [](Datum self, Datum other) {
    return convert(self, toDatum(dtypeCodeOf(other)), false);
  });
  table.define("chalf", [](Datum self, Datum format) {
    return convert(self, toDatum(complexCodeOf(DType::F16)), false, format);
  });
}

void defineProperties(OperatorTable &table) {
  for (StringRef name : {"size", "size.int", "sym_size", "sym_size.int", "prim::shape", "dim",
                         "numel", "sym_numel", "len.Tensor", "_shape_as_tensor", "prim::is_nested"})
    defineComplexForm(table, name, [name](Datum self, Rest arguments) {
      arguments.insert(arguments.begin(), realPart(self));
      return callOperator(name, arguments);
    });
  defineComplexForm(table, "prim::dtype", dtypeCodeOf);
  defineComplexForm(table, "is_complex", [](Ignored) { return true; });
  defineComplexForm(table, "is_floating_point", [](Ignored) { return false; });
  defineComplexForm(table, "element_size prim::itemsize",
                    [](Datum self) { return 2 * byteWidth(pairsOf(self).dtype()); });
  defineComplexForm(table, "item ScalarImplicit _local_scalar_dense", [](Datum self) {
    return complexNumber(as<Scalar>(realPart(self)), as<Scalar>(imaginaryPart(self)));
  });
  defineComplexForm(table, "_assert_tensor_metadata",
                    [](Datum self, std::optional<Shape> shape, Ignored /*strides*/,
                       std::optional<int64_t> code, Rest) {
                      if (code && code != dtypeCodeOf(self))
                        reject("the export recorded another dtype for a complex tensor");
                      if (shape)
                        withShape(realPart(self).tensor(), *shape, "a tensor");
                    });
}

} // namespace

void defineComplex(OperatorTable &table) {
  defineViewsOfPairs(table);
  defineMakers(table);
  defineNoise(table);
  defineParts(table);
  defineConjugates(table);
  defineCasts(table);
  defineProperties(table);
  defineComplexArithmetic(table);
  defineComplexLinearMaps(table);
}

} // namespace kiln::ts
