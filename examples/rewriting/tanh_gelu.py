import kiln
import torch
import torch.nn.functional as F

tanh_form = kiln.Rewrite(F.gelu, lambda x: F.gelu(x, approximate="tanh"), torch.randn(2, 8))
tanh_form.save("tanh_gelu.mlirbc")
