"""torchaudio's transforms, the filters of resampling, and `examples/transcribe`."""

import shutil
import sys
import wave
from pathlib import Path

import kiln
import pytest
import torch
import torch.nn.functional as F
from oracle import Case, as_tests, assert_matches, check, run_tool

from examples.transcribe.whisper import RATE, Shape, Whisper

SCRIPT = Path(__file__).parents[2] / "examples/transcribe/transcribe.py"


def filtering(filters, taps, stride, padding):
    """A NaN must reach only the results whose windows hold it."""
    weight = torch.randn(filters, 1, taps)
    signals = [torch.randn(clips, 1, n) for clips, n in [(2, 200), (1, taps), (3, 77)]]
    signals[0][0, 0, 100:104] = signals[0][1, 0, 101] = torch.nan
    return Case(
        lambda x, w: F.conv1d(x, w, stride=stride, padding=padding),
        signals[0],
        weight,
        shapes=[f"clips,1,n{taps}", None],
        also=[(x, weight) for x in signals[1:]],
    )


FILTERS = [(1, 41, 3, 0), (2, 15, 1, 7), (7, 8, 4, 3), (3, 2, 5, 1), (1, 1, 1, 0)]
test_one_signal_through_few_filters = as_tests({str(each): filtering(*each) for each in FILTERS})


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("MelSpectrogram", {"n_mels": 40, "normalized": True}),
        ("MFCC", {"melkwargs": {"n_fft": 512, "win_length": 400, "n_mels": 64}}),
        ("Resample", {"orig_freq": 44100, "new_freq": 16000}),
        ("Resample", {"orig_freq": 48000, "new_freq": 32000}),
    ],
)
def test_torchaudio_at_named_lengths(name, options):
    module = getattr(pytest.importorskip("torchaudio").transforms, name)(**options)
    first, *others = [(torch.randn(shape) / 8,) for shape in [(2, 4000), (1, 401), (3, 16001)]]
    check(module, *first, script=True, shapes=["clips,samples"], also=others)


def test_a_small_whisper_decodes_in_one_call(no_grad):
    shape = Shape(vocabulary=9, bands=8, width=32, layers=1, heads=2, frames=20, positions=12)
    banned = torch.rand(2, 9) < 0.3
    module = Whisper(shape, torch.rand(8, 201), banned, stop=8).eval()
    module.decoder.embed_tokens.weight /= 8
    examples = torch.zeros(9), torch.tensor([0])
    fast = kiln.compile(torch.jit.script(module), examples, input=["samples:n", "prompt:given"])
    for samples, prompt in [(6400, [1]), (3001, [2, 5, 3]), (0, [4, 4])]:
        inputs = torch.randn(samples), torch.tensor(prompt)
        assert_matches(fast(*inputs), module(*inputs))


@pytest.mark.pretrained
@pytest.mark.skipif(not all(map(shutil.which, ["espeak-ng", "sox"])), reason="makes speech")
def test_transcribe_gives_the_tokens_of_transformers(tmp_path):
    import transformers

    spoken, speech = tmp_path / "spoken.wav", tmp_path / "speech.wav"
    text = "The quick brown fox jumps over the lazy dog. Then it runs into the forest."
    run_tool("espeak-ng", "-s", 140, "-w", spoken, text)
    run_tool("sox", "-R", spoken, "-r", RATE, speech)
    with wave.open(str(speech)) as file:
        samples = torch.frombuffer(bytearray(file.readframes(-1)), dtype=torch.int16) / 32768
    processor = transformers.AutoProcessor.from_pretrained("openai/whisper-tiny")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")
    features = processor(samples.numpy(), sampling_rate=RATE, return_tensors="pt")
    tokens = model.generate(**features, language="en", task="transcribe")[0].tolist()
    assert "fox" in processor.decode(tokens)
    expected = [*tokens, model.generation_config.eos_token_id]
    assert run_tool(sys.executable, SCRIPT, speech, "--tokens").stdout == f"{expected}\n"
