// What a program can ask about a tensor, and about the state of PyTorch.

#include "dialects/ts/operators/Composites.h"
#include "dialects/ts/operators/Families.h"

namespace kiln::ts {
namespace {

/// The value of a tensor with one element. That of a boxed scalar is already known.
Scalar itemOf(const Datum &tensor) { return as<Scalar>(tensor); }

Datum toList(const Tensor &tensor) {
  if (tensor.rank() == 0)
    return Scalar::item(tensor);
  if (!tensor.size(0).isConstant()) {
    if (tensor.rank() > 1)
      unsupported("nested lists whose length is known only at run time");
    Scalar::Kind kind = Scalar::kindOf(tensor.dtype());
    return Datum::container(Datum::Kind::List,
                            Datum::rows(tensor.to(Scalar::dtypeOf(kind)).value(), kind));
  }
  std::vector<Datum> items;
  for (int64_t index : llvm::seq(listLength(tensor.size(0))))
    items.push_back(toList(tensor.at(0, index)));
  return Datum::list(std::move(items));
}

/// Asks about a tensor's type without making one of a boxed scalar.
Shape shapeOfDatum(const Datum &self) { return self.isNumber() ? Shape() : self.tensor().shape(); }

/// A device is a string, such as `cuda:0`.
void defineDevices(OperatorTable &table) {
  table.define("device", [](Datum name) { return name; });
  table.define("device.with_index",
               [](Datum type, Datum index) { return call<Datum>("format", "{}:{}", type, index); });
  table.define("prim::type", [](std::string device) { return device.substr(0, device.find(':')); });
  table.define("prim::index", [](std::string device) {
    llvm::StringRef index = llvm::StringRef(device).split(':').second;
    return index.empty() ? Datum() : call<Datum>("Int.str", index.str());
  });
}

Scalar isContiguous(const Shape &shape, const Shape &strides, Ignored, const Rest &options) {
  auto format = options.empty() ? MemoryFormat::Contiguous : as<MemoryFormat>(options.front());
  Ints order = dimRange(0, std::ssize(shape));
  if (format >= MemoryFormat::ChannelsLast) {
    if (order.size() != (format == MemoryFormat::ChannelsLast ? 4 : 5))
      return Scalar::boolean(0);
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  }
  Size holds = 1, filled = 1;
  for (int64_t dim : llvm::reverse(order)) {
    holds = both(holds, either(equal(shape[dim], 1), equal(strides[dim], filled)));
    filled *= shape[dim];
  }
  return Scalar::boolean(format >= MemoryFormat::ChannelsLast ? holds
                                                              : either(holds, equal(filled, 0)));
}

/// Where type inference knows a tensor's sizes, strides and offset, it passes those in its place.
void defineLayouts(OperatorTable &table) {
  table.define(
      "{,sym_}{stride,stride.int,storage_offset,is_contiguous} is_contiguous.memory_format",
      [](Rest) {
        unsupported("the strides of a tensor whose layout Kiln cannot tell; make it "
                    "contiguous first");
      });
  table.define("kiln::stride", [](Ignored, Shape strides, Ignored, Rest dim) {
    return dim.empty()
               ? toDatum(strides)
               : toDatum(strides[wrapIndex(as<int64_t>(dim[0]), strides.size()).constantTerm()]);
  });
  table.define("kiln::storage_offset", [](Ignored, Ignored, Size offset) { return offset; });
  table.define("kiln::is_contiguous", isContiguous);
}

} // namespace

void defineQueries(OperatorTable &table) {
  defineLayouts(table);
  defineDevices(table);
  table.define("size sym_size prim::shape", shapeOfDatum);
  table.define("{,sym_}size.int", [](Tensor self, int64_t dim) { return self.size(dim); });
  table.define("dim", [](Datum self) { return shapeOfDatum(self).size(); });
  table.define("numel sym_numel", [](Datum self) { return product(shapeOfDatum(self)); });
  table.define("len.Tensor", [](Tensor self) { return self.size(0); });
  table.define("prim::dtype", [](Tensor self) { return codeOf(self.dtype()); });
  table.define("is_floating_point", [](Tensor self) { return isFloat(self.dtype()); });
  table.define("element_size prim::itemsize", [](Tensor self) { return byteWidth(self.dtype()); });
  table.define("get_default_dtype", [] { return codeOf(defaultDType()); });
  table.define("promote_types", [](DType a, DType b) { return codeOf(promoteTypes(a, b)); });
  table.define("can_cast", canCast);

  table.define("item ScalarImplicit _local_scalar_dense", itemOf);
  table.define("Int.Tensor", [](Datum self) { return itemOf(self).toInt(); });
  table.define("IntImplicit", [](Size value) { return value; });
  table.define("Float.Tensor FloatImplicit", [](Datum self) { return itemOf(self).toFloat(); });
  table.define("Bool.Tensor is_nonzero", [](Datum self) {
    return Scalar::boolean(
        (self.isNumber() ? self.scalar() : Scalar::item(self.tensor().to(DType::Bool))).toBool());
  });
  table.define("prim::tolist", [](Tensor self, Rest /*rankAndType*/) { return toList(self); });

  // A compiled model is one that runs on the CPU, with dense tensors. Where a method takes
  // gradients, type inference answers for autograd itself.
  table.define("prim::device", [](Ignored) { return "cpu"; });
  table.define("prim::layout", [](Ignored) { return 0; });
  table.define("prim::is_cpu is_scripting", [](Rest) { return true; });
  table.define("prim::is_{cuda,xpu,mps,meta,xla,sparse,sparse_csr,quantized,mkldnn} "
               "prim::requires_grad is_complex is_grad_enabled is_autocast{,_cpu}_enabled "
               "has_torch_function _get_tracing_state",
               [](Rest) { return false; });
  table.define("prim::is_nested", [](Datum self) { return self.is(Datum::Kind::Tuple); });
  table.define("set_grad_enabled", [](Ignored) {});
  table.define("requires_grad_", [](Datum self, Ignored) { return self; });
}

} // namespace kiln::ts
