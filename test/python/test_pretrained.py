"""Published models with their own weights: `./dev test --pretrained -k pretrained`."""

import copy
import re

import pytest
import timm
import torch
import transformers as hf
from oracle import Compiled, assert_matches, compile_program, run_tool, scaled_error
from safetensors.torch import load_file, save_file

from bench import routes
from bench.networks import TextModel, enliven_batch_norms

pytestmark = [pytest.mark.pretrained, pytest.mark.usefixtures("no_grad")]

BERT = "google-bert/bert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
RESNET50 = "timm/resnet50.a1_in1k"
RESNET18 = "timm/resnet18.a1_in1k"
T5 = "google/flan-t5-small"

SENTENCES = [
    "The ferry did not sail on Monday because the wind was too strong.",
    "She opened a small bakery across the road from the railway station, and it was full by noon.",
    "Most of the water on this planet is too salty to drink.",
    "After the concert ended, the crowd walked slowly back through the park to find their cars.",
    "My brother keeps his old letters in a box under the bed.",
    "The doctor told him to rest for a week and drink plenty of tea.",
    "Prices rose again in March, although wages had not changed for almost two years.",
    "A red fox crossed the frozen river just before the sun came up.",
    "The children built a castle of sand and watched the sea take it away.",
    "He forgot his keys at the office and had to wait outside in the rain.",
    "The museum will close early on Friday so that the roof can be repaired.",
    "We planted three apple trees behind the house when our daughter was born.",
    "The team scored twice in the last ten minutes and won the match.",
    "Nobody in the village could remember a colder winter than that one.",
    "The program crashed whenever the user tried to open an empty file.",
    "Please send me the report before the meeting starts tomorrow morning.",
    "The old bridge was built of stone and has survived several floods.",
    "They travelled north by train for two days without seeing a single town.",
    "Her second novel tells the story of a soldier who returns home after the war.",
    "Add the eggs to the flour and stir until the mixture is smooth.",
]


def tokenize(name, sentences):
    tokens = hf.AutoTokenizer.from_pretrained(name)(sentences, padding=True, return_tensors="pt")
    assert not tokens["attention_mask"].all(), "the batch should be padded"
    return tokens["input_ids"], tokens["attention_mask"]


def images():
    """Noise at several scales, whose spectrum is closer to a photograph's than white noise's."""
    scales = [torch.randn(2, 3, side, side) for side in (4, 14, 56)]
    return sum(torch.nn.functional.interpolate(s, 224, mode="bilinear") for s in scales)


def load(name, attention="sdpa"):
    """A pretrained model and inputs for it."""
    if name.startswith("timm/"):
        return timm.create_model(name.removeprefix("timm/"), pretrained=True).eval(), (images(),)
    model = hf.AutoModelForMaskedLM.from_pretrained(name, attn_implementation=attention)
    return TextModel(model).eval(), tokenize(name, SENTENCES[:4])


def with_random_weights(name):
    if name.startswith("timm/"):
        model = timm.create_model(name.removeprefix("timm/"))
        enliven_batch_norms(model, images())
        return model
    return TextModel(hf.AutoModelForMaskedLM.from_config(hf.AutoConfig.from_pretrained(name)))


def save_inputs(inputs, path):
    save_file({f"in{i}": tensor.contiguous() for i, tensor in enumerate(inputs)}, path)
    return path


def assert_close(actual, expected, note):
    note(f"largest difference {(actual - expected).abs().max():.2e}")
    assert_matches(actual, expected, tolerance=1e-3)


def assert_close_in_fp16(actual, model, inputs, note):
    """Within 1%, or three times the error of rounding only the weights."""
    expected = model(*inputs)
    rounding = scaled_error(copy.deepcopy(model).half().float()(*inputs), expected)
    note(f"error {scaled_error(actual, expected):.3%}, from rounding the weights {rounding:.3%}")
    assert actual.isfinite().all()
    assert_matches(actual, expected, precision="fp16", tolerance=max(0.01, 3 * rounding))


@pytest.mark.parametrize(
    ("name", "attention"), [(BERT, "eager"), (BERT, "sdpa"), (ROBERTA, "sdpa"), (RESNET50, None)]
)
def test_matches_pytorch(name, attention, note):
    model, inputs = load(name, attention)
    assert_close(compile_program(model, *inputs)(*inputs), model(*inputs), note)


def test_one_bert_artifact_takes_any_batch_and_length(note):
    model = TextModel(hf.AutoModel.from_pretrained(BERT)).eval()
    compiled = compile_program(model, *tokenize(BERT, SENTENCES[:2]), shapes=["batch,seq"] * 2)
    text = hf.AutoTokenizer.from_pretrained(BERT)(" ".join(SENTENCES))["input_ids"]
    sizes = [(1, 1), (1, 511), (2, 129), (3, 7), (4, 64), (5, 33), (6, 2), (7, 50), (8, 512)]
    for batch, length in sizes:
        ids = torch.tensor(text * 20)[: batch * length].view(batch, length)
        mask = (torch.arange(length) < length - torch.arange(batch)[:, None] * length // 9).long()
        assert_close(compiled(ids, mask), model(ids, mask), note)


def test_one_resnet_artifact_takes_any_batch_and_image_size(note):
    model, (example,) = load(RESNET50)
    compiled = compile_program(model, example, shapes=["batch,3,height,width"])
    for batch, height, width in [(1, 224, 224), (3, 97, 130), (1, 1, 1), (2, 33, 301)]:
        x = torch.nn.functional.interpolate(example.repeat(2, 1, 1, 1)[:batch], (height, width))
        assert_close(compiled(x), model(x), note)


def test_tied_embedding_is_stored_once(note):
    model, inputs = load(BERT)
    distinct_bytes = sum(parameter.nbytes for parameter in model.parameters())
    ratio = compile_program(model, *inputs).path.stat().st_size / distinct_bytes
    note(f"the artifact is {ratio:.4f} times the distinct parameter bytes")
    assert ratio <= 1.03


@pytest.mark.parametrize("precision", ["original", "fp16"])
@pytest.mark.parametrize("name", [BERT, RESNET18])
def test_weights_replace_random_ones(name, precision, tmp_path, note):
    model, inputs = load(name)
    compiled = compile_program(with_random_weights(name), *inputs, precision=precision)
    weights, outputs, saved = (tmp_path / file for file in ("weights", "outputs", "saved.kiln"))
    is_wrapped = isinstance(model, TextModel)
    state = (model.model if is_wrapped else model).state_dict()
    save_file({key: tensor.clone() for key, tensor in state.items()}, weights)

    binding = ["--weights", weights, *(["--weights-prefix", "model."] if is_wrapped else [])]
    files = ["--inputs", save_inputs(inputs, tmp_path / "inputs"), "--outputs", outputs]
    run_tool("kiln-run", compiled.path, *binding, *files)
    run_tool("kiln-run", compiled.path, *binding, "--save", saved)
    for actual in (load_file(outputs)["output0"], Compiled(saved, "")(*inputs)):
        if precision == "original":
            assert_close(actual, model(*inputs), note)
        else:
            assert_close_in_fp16(actual, model, inputs, note)


@pytest.mark.parametrize("name", [BERT, ROBERTA, RESNET50])
def test_fp16(name, note):
    model, inputs = load(name)
    half = compile_program(model, *inputs, precision="fp16")
    ratio = half.path.stat().st_size / compile_program(model, *inputs).path.stat().st_size
    share = re.search(r"([\d.]+)% of matmul and convolution FLOPs read f16 weights", half.log)
    assert share, half.log
    note(f"{share[0]}; the artifact is {ratio:.3f} times the fp32 one")
    assert_close_in_fp16(half(*inputs), model, inputs, note)
    assert float(share[1]) >= 95
    assert ratio <= 0.55


@pytest.mark.parametrize(
    ("name", "precision", "bound"),
    [
        (BERT, "bf16", 0.01),
        (BERT, "int8", 0.05),
        (BERT, "int4", 0.3),
        (RESNET50, "bf16", 0.01),
        (RESNET50, "int8", 0.05),
    ],
)
def test_narrow_precisions(name, precision, bound, tmp_path, note):
    torch.manual_seed(0)
    model, inputs = load(name)
    calibrates = name == RESNET50 and precision == "int8"
    samples = [save_inputs([images()], tmp_path / str(i)) for i in range(8 * calibrates)]
    flags = [f"--calibrate={path}" for path in samples]
    compiled = compile_program(model, *inputs, precision=precision, flags=flags)
    expected = model(*inputs)
    error = (compiled(*inputs) - expected).norm() / expected.norm()
    size = compiled.path.stat().st_size / sum(4 * each.numel() for each in model.parameters())
    note(f"RMS error {error:.2%}; the artifact is {size:.2f} times the parameters")
    assert error < bound


def test_fp16_bert_keeps_its_top_predictions(note):
    model, _ = load(BERT)
    mask_token = hf.AutoTokenizer.from_pretrained(BERT).mask_token_id
    ids, mask = tokenize(BERT, SENTENCES)
    half = compile_program(model, ids, mask, precision="fp16")
    # Ten different tokens of each sentence, masked one at a time, and never [CLS] or [SEP].
    chosen = torch.stack([1 + torch.randperm(length - 2)[:10] for length in mask.sum(1).tolist()])
    rows = torch.arange(len(SENTENCES))
    agreements = []
    for columns in chosen.T:
        masked = ids.index_put((rows, columns), torch.tensor(mask_token))
        ours, theirs = (run(masked, mask)[rows, columns].argmax(-1) for run in (half, model))
        agreements += (ours == theirs).tolist()
    note(f"{sum(agreements)} of {len(agreements)} top predictions agree")
    assert len(agreements) == 200
    assert sum(agreements) >= 0.98 * 200


class TextToText(torch.nn.Module):
    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, mask, decoder_ids, decoder_mask):
        return self.model(input_ids, mask, decoder_ids, decoder_mask, use_cache=False)[0]


def test_calibration_bounds_the_error_of_t5(tmp_path, note):
    model = TextToText(hf.T5ForConditionalGeneration.from_pretrained(T5)).eval()
    prompts = tokenize(T5, [f"Repeat this sentence: {sentence}" for sentence in SENTENCES[:6]])
    answers, answer_mask = tokenize(T5, SENTENCES[:6])
    tensors = (*prompts, model.model.prepare_decoder_input_ids_from_labels(answers), answer_mask)
    *samples, unseen = zip(*(tensor.split(2) for tensor in tensors), strict=True)

    flags = ["--max-error=0.01"]
    for i, sample in enumerate(samples):
        flags += ["--calibrate", save_inputs(sample, tmp_path / f"sample{i}.safetensors")]
    half = compile_program(model, *samples[0], precision="fp16", flags=flags)
    errors = [scaled_error(half(*inputs), model(*inputs)) for inputs in (*samples, unseen)]
    note(f"error {max(errors[:-1]):.3%} on the samples, {errors[-1]:.3%} on other text\n{half.log}")
    for sample in samples:
        assert_matches(half(*sample), model(*sample), precision="fp16", tolerance=0.01)
    assert half(*unseen).isfinite().all()


@pytest.mark.parametrize("name", list(routes.SUBJECTS))
def test_exports_match_at_named_sizes(name):
    subject = routes.SUBJECTS[name]
    model = subject.load().eval()
    # On some random tokens, eager f32 is itself 2e-4 from this.
    exact = copy.deepcopy(model).double()
    for route, compiled in routes.compile_files(subject, model).items():
        for batch in (1, 3):
            inputs = [x[:, : 7 * batch] if x.dim() == 2 else x for x in subject.inputs(batch)]
            expected = exact(*(x.double() if x.is_floating_point() else x for x in inputs))
            assert scaled_error(compiled(*inputs), expected.float()) < 1e-4, route


@pytest.mark.parametrize(
    ("task", "name", "prompt", "options"),
    [
        ("fill-mask", BERT, "The ferry did not [MASK] on Monday.", {}),
        (
            "text-generation",
            "HuggingFaceTB/SmolLM2-135M-Instruct",
            "The capital of France is",
            {"max_new_tokens": 20, "do_sample": False},
        ),
    ],
)
def test_pipelines_work_after_torch_compile(task, name, prompt, options, tmp_path, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path))
    pipeline = hf.pipeline(task, name, dtype=torch.float32)

    def texts():
        return [r.get("sequence") or r["generated_text"] for r in pipeline(prompt, **options)]

    expected = texts()
    pipeline.model.compile(backend="kiln", options={"strict": True})
    assert texts() == expected
    assert list((tmp_path / "graphs").iterdir())
