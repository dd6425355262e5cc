// torchvision's operators, which Kiln compiles without its library.
#pragma once

namespace kiln {

#define KILN_REGIONS                                                                               \
  "(Tensor input, Tensor rois, float spatial_scale, SymInt pooled_height, SymInt pooled_width"

inline constexpr const char *kVisionSchemas[] = {
    "torchvision::nms(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
    "torchvision::roi_align" KILN_REGIONS ", int sampling_ratio, bool aligned) -> Tensor",
    "torchvision::ps_roi_align" KILN_REGIONS ", int sampling_ratio) -> (Tensor, Tensor)",
    "torchvision::roi_pool" KILN_REGIONS ") -> (Tensor, Tensor)",
    "torchvision::ps_roi_pool" KILN_REGIONS ") -> (Tensor, Tensor)",
    ("torchvision::deform_conv2d(Tensor input, Tensor weight, Tensor offset, Tensor mask, "
     "Tensor bias, SymInt stride_h, SymInt stride_w, SymInt pad_h, SymInt pad_w, "
     "SymInt dilation_h, SymInt dilation_w, SymInt groups, SymInt offset_groups, bool use_mask) "
     "-> Tensor"),
};

#undef KILN_REGIONS

} // namespace kiln
