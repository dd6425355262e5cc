"""Published architectures against eager PyTorch: `./dev test --pretrained -k architectures`."""

import pytest
import torch
import torchvision
import transformers as hf
from oracle import assert_matches, compile_program, record, run_tool
from test_pretrained import BERT, RESNET18, SENTENCES, TextToText, images, load
from test_quantized import quantize_statically
from torch.ao import quantization

from bench.networks import DecodingStep, TextModel, enliven_batch_norms

pytestmark = [
    pytest.mark.pretrained,
    pytest.mark.usefixtures("no_grad"),
    pytest.mark.filterwarnings("ignore:.*(quantiz|reduce_range)"),
]


class ByKeyword(torch.nn.Module):
    """Gives a Hugging Face model positional inputs, and its first `count` outputs."""

    def __init__(self, model, *names, count=1, **options):
        super().__init__()
        self.model, self.names, self.count, self.options = model, names, count, options

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)), **self.options)[
            : self.count
        ]


def tokens(name, sentences=SENTENCES[:2]):
    tokenizer = hf.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    batch = tokenizer(sentences, padding=True, return_tensors="pt")
    return batch["input_ids"], batch["attention_mask"]


def encoder(name):
    return ByKeyword(hf.AutoModel.from_pretrained(name), "input_ids", "attention_mask"), tokens(
        name
    )


def decoder(name):
    return TextModel(hf.AutoModelForCausalLM.from_pretrained(name)), tokens(name)


def decoding_step(name):
    model = hf.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    ids, mask = tokens(name, SENTENCES[:1])
    layers = model(ids[:, :-1], use_cache=True).past_key_values.layers
    cache = [torch.stack([getattr(layer, part) for layer in layers]) for part in ("keys", "values")]
    return DecodingStep(model), (ids[:, -1:], mask, *cache)


def text_to_text(name):
    model = TextToText(hf.T5ForConditionalGeneration.from_pretrained(name))
    return model, (*tokens(name), *tokens(name, SENTENCES[2:4]))


def on_images(model_type, count=1):
    return lambda name: (
        ByKeyword(model_type.from_pretrained(name), "pixel_values", count=count),
        (images(),),
    )


def sound():
    return torch.sin(torch.linspace(0, 90, 16000) ** 2)[None] * 0.3 + torch.randn(1, 16000) * 0.02


def whisper(name):
    extract = hf.AutoFeatureExtractor.from_pretrained(name)
    features = extract(sound().numpy(), sampling_rate=16000, return_tensors="pt")["input_features"]
    model = hf.WhisperForConditionalGeneration.from_pretrained(name)
    wrapped = ByKeyword(model, "input_features", "decoder_input_ids", use_cache=False)
    return wrapped, (features, tokens(name, SENTENCES[:1])[0])


def wav2vec2(name):
    return ByKeyword(hf.Wav2Vec2ForCTC.from_pretrained(name), "input_values"), (sound(),)


def from_torchvision(name):
    """Fresh weights give outputs near zero, which would match whatever Kiln did."""
    options = {"weights_backbone": None} if "deeplab" in name else {}
    model = torchvision.models.get_model(name, **options)
    for key, parameter in model.named_parameters():
        if key.endswith("layer_scale"):
            parameter.fill_(0.5)
        elif key.endswith("bias"):
            parameter.normal_(std=0.1)
        elif parameter.dim() == 2:
            parameter.normal_(std=parameter.size(1) ** -0.5)
    enliven_batch_norms(model, images())
    return model, (images(),)


MODELS = {
    "distilbert/distilbert-base-uncased": encoder,
    "sentence-transformers/all-mpnet-base-v2": encoder,
    "openai-community/gpt2": decoder,
    "HuggingFaceTB/SmolLM2-135M-Instruct": decoding_step,
    "google-t5/t5-small": text_to_text,
    "google/vit-base-patch16-224": on_images(hf.ViTForImageClassification),
    "facebook/dinov2-small": on_images(hf.AutoModel),
    "facebook/detr-resnet-50": on_images(hf.DetrForObjectDetection, count=2),
    "openai/whisper-tiny": whisper,
    "facebook/wav2vec2-base-960h": wav2vec2,
    "mobilenet_v3_large": from_torchvision,
    "convnext_tiny": from_torchvision,
    "efficientnet_b0": from_torchvision,
}


def assert_lively_and_close(actual, expected, note):
    ours, theirs = (torch.utils._pytree.tree_leaves(x)[0] for x in (actual, expected))
    note(f"largest difference {(ours - theirs).abs().max():.1e}, deviation {theirs.std():.2f}")
    assert theirs.std() > 0.05
    assert_matches(actual, expected, tolerance=1e-3)


@pytest.mark.parametrize("name", MODELS)
def test_traced(name, note):
    model, inputs = MODELS[name](name)
    traced = record(model, inputs)
    assert_lively_and_close(compile_program(traced, *inputs)(*inputs), model(*inputs), note)


@pytest.mark.parametrize("name", MODELS)
def test_compiles_for_a_gpu_in_fp16(name):
    model, inputs = MODELS[name](name)
    compiled = compile_program(model, *inputs, precision="fp16", flags=["--target=cuda"])
    assert "cuda" in run_tool("kiln-run", compiled.path, "--describe").stdout


@pytest.mark.parametrize(
    "name", ["resnet18", "efficientnet_b0", "swin_t", "deeplabv3_mobilenet_v3_large"]
)
def test_scripted(name, note):
    model, inputs = from_torchvision(name)
    assert_lively_and_close(
        compile_program(model, *inputs, script=True)(*inputs), model(*inputs), note
    )


def assert_as_accurate(quantized, model, inputs, note):
    """Rounding makes small differences large, so only the errors can be compared."""
    exact = model(*inputs)
    results = compile_program(quantized, *inputs)(*inputs), quantized(*inputs)
    ours, theirs = ((x - exact).square().mean().sqrt() for x in results)
    note(f"RMS error {ours:.4f}, {ours / theirs:.3f} times PyTorch's")
    assert 0.9 <= ours / theirs <= 1.1


def test_dynamically_quantized_bert(note):
    model, _ = load(BERT)
    quantized = quantization.quantize_dynamic(model, {torch.nn.Linear})
    assert_as_accurate(quantized, model, tokens(BERT, SENTENCES), note)


def test_statically_quantized_resnet(note, monkeypatch):
    monkeypatch.setattr(torch.backends.quantized, "engine", "qnnpack")
    model = torchvision.models.quantization.resnet18().eval()
    model.load_state_dict(load(RESNET18)[0].state_dict())
    model.fuse_model()
    # One image's error varies by a fifth, so it takes many to measure the ratio.
    batch = torch.cat([images() for _ in range(32)])
    quantized = quantize_statically(model, quantization.default_per_channel_qconfig, batch[:8])
    assert_as_accurate(quantized, model, (batch,), note)
