"""Writes down up to 30 seconds of speech with Whisper-tiny. One compiled call does it all.

espeak-ng --stdout "The kiln is hot." | sox - -r 16000 speech.wav
./dev python examples/transcribe/transcribe.py speech.wav
"""

import argparse
import sys
import time
import warnings
import wave

import kiln
import numpy as np
import torch
import transformers
from whisper import RATE, Shape, Whisper

MODEL = "openai/whisper-tiny"


def read_samples(path: str) -> torch.Tensor:
    with wave.open(path) as file:
        if (file.getframerate(), file.getnchannels(), file.getsampwidth()) != (RATE, 1, 2):
            sys.exit(f"error: convert the file first: sox {path} -r {RATE} -c 1 -b 16 new.wav")
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    return torch.tensor(samples) / 32768


def compile_published(precision: str) -> kiln.Model:
    published = transformers.AutoModel.from_pretrained(MODEL, dtype=torch.float32)
    filters = transformers.AutoFeatureExtractor.from_pretrained(MODEL).mel_filters
    rules = transformers.GenerationConfig.from_pretrained(MODEL)
    banned = torch.zeros(2, Shape().vocabulary, dtype=torch.bool)
    banned[:, rules.suppress_tokens] = banned[0, rules.begin_suppress_tokens] = True
    module = Whisper(Shape(), torch.tensor(filters).T.float(), banned, rules.eos_token_id)
    module.load_state_dict(published.state_dict())
    warnings.simplefilter("ignore")
    script = torch.jit.script(module.eval())
    examples = torch.zeros(RATE), torch.tensor([0])
    return kiln.compile(script, examples, input=["samples:n", "prompt:given"], precision=precision)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", help=f"a WAV file with one channel of {RATE} samples a second")
    parser.add_argument("--language", default="en")
    parser.add_argument("--precision", default="original", choices=["original", "fp16", "int8"])
    parser.add_argument("--tokens", action="store_true", help="print numbers in place of words")
    options = parser.parse_args()
    samples = read_samples(options.speech)
    if len(samples) > 30 * RATE:
        sys.exit("error: the recording is longer than 30 seconds")
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.set_prefix_tokens(options.language, "transcribe")
    model = compile_published(options.precision)

    began = time.perf_counter()
    tokens = model(samples, torch.tensor(tokenizer.prefix_tokens)).tolist()
    seconds = time.perf_counter() - began
    print(tokens if options.tokens else tokenizer.decode(tokens, skip_special_tokens=True).strip())
    print(f"{len(samples) / RATE:.1f} s of speech in {seconds:.2f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
