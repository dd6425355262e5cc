"""`torch.fft` and the short-time transforms."""

import pytest
import torch
from oracle import Case, as_tests, check, compile_program, refuses
from torch import fft, view_as_complex, view_as_real

torch.manual_seed(0)


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype)


def spectrum(transform, **options):
    return lambda x: view_as_real(transform(x, norm="ortho", **options).resolve_conj())


def of_pairs(program):
    return lambda x: program(view_as_complex(x))


# One matrix, two and three stages, odd radices, and prime factors that take a convolution.
LENGTHS = (1, 2, 15, 64, 400, 945, 2 * 131, 257, 2 * 521, 1 << 15)
FIXED = {}
for n in LENGTHS:
    FIXED[f"rfft {n}"] = Case(spectrum(fft.rfft), noise(3, n))
for n in (15, 400, 945, 257):
    FIXED[f"ifft {n}"] = Case(of_pairs(spectrum(fft.ifft)), noise(2, n, 2))
    FIXED[f"irfft {n}"] = Case(
        of_pairs(lambda z, n=n: fft.irfft(z, n, norm="ortho")), noise(2, n // 2 + 1, 2)
    )
FIXED |= {
    "real fft": Case(spectrum(fft.fft), noise(600)),
    "doubles": Case(spectrum(fft.rfft), noise(2, 1000, dtype=torch.float64)),
    "prime doubles": Case(spectrum(fft.fft), noise(263, dtype=torch.float64)),
    "integers": Case(spectrum(fft.ihfft), torch.arange(12)),
    "padded and cut": Case(spectrum(fft.rfft2, s=(9, 4), dim=(2, 0)), noise(6, 2, 5)),
    "hermitian": Case(of_pairs(fft.hfftn), noise(3, 4, 5, 2)),
    "round trip": Case(lambda x: fft.irfft2(fft.rfft2(x), x.shape[-2:]), noise(2, 12, 9)),
    "phases of real bins": Case(lambda x: fft.rfft(x).angle()[:, ::200], noise(16, 400)),
    "frequencies": Case(lambda x: (fft.fftfreq(5, 0.1) + x, fft.rfftfreq(9) + x), noise(5)),
}
test_fixed_lengths = as_tests(FIXED)


def named(program, *shape):
    """At lengths that take one matrix, and at ones that take from two to four stages."""
    inputs = [(noise(2, n, *shape),) for n in (30, 2, 9, 40, 128, 129, 1009, 2048, 5003)]
    sizes = ",".join(map(str, ("rows", "n", *shape)))
    return Case(program, *inputs[0], shapes=[sizes], also=inputs[1:])


test_named_lengths = as_tests(
    {
        "rfft": named(spectrum(fft.rfft)),
        "ifft": named(of_pairs(spectrum(fft.ifft)), 2),
        "irfft": named(of_pairs(lambda z: fft.irfft(z, norm="ortho")), 2),
        "to a fixed length": named(spectrum(fft.rfft, n=100)),
    }
)


def test_one_point_and_no_rows():
    compiled = check(spectrum(fft.fft), noise(2, 5), shapes=["rows,n"], also=[(noise(2, 1),)])
    assert compiled(noise(0, 7)).shape == (0, 7, 2)
    with pytest.raises(Exception, match="cannot transform 0 points"):
        compiled(noise(2, 0))


def stft(n_fft, *options, **keywords):
    return lambda x, window: view_as_real(
        torch.stft(x, n_fft, *options, window=window, return_complex=True, **keywords)
    )


def istft(n_fft, *options, **keywords):
    def program(pairs, window):
        x = torch.istft(view_as_complex(pairs), n_fft, *options, window=window, **keywords)
        return view_as_real(x) if x.is_complex() else x

    return program


def taper(width):
    return torch.hamming_window(width)


SHORT_TIME = {
    "short window": Case(stft(64, 20, 49), noise(2, 300), taper(49)),
    "both sides": Case(stft(16, onesided=False, normalized=True), noise(50), taper(16)),
    "aligned": Case(stft(16, 3, 10, center=False, align_to_window=True), noise(50), taper(10)),
    "complex signal": Case(
        lambda x, w: stft(16, 5)(view_as_complex(x), w), noise(2, 40, 2), taper(16)
    ),
    "named samples": Case(
        stft(400, 160, normalized=True),
        noise(2, 900),
        taper(400),
        shapes=["clips,samples", None],
        also=[(noise(1, 201), taper(400))],
    ),
    "inverse": Case(istft(16, 4), noise(2, 9, 7, 2), taper(16)),
    "uneven hop": Case(istft(15, 4, 11, normalized=True), noise(8, 7, 2), taper(11)),
    "no overlap": Case(istft(8, 8, center=False), noise(5, 3, 2), taper(8)),
    "longer": Case(istft(16, 4, length=50), noise(9, 7, 2), taper(16)),
    "shorter": Case(istft(16, 4, length=9), noise(16, 7, 2), taper(16)),
    "complex result": Case(istft(16, 4, return_complex=True), noise(16, 7, 2), taper(16)),
    "named frames": Case(
        istft(512, 128),
        noise(2, 257, 5, 2),
        taper(512),
        shapes=["clips,257,frames,2", None],
        also=[(noise(1, 257, 2, 2), taper(512))],
    ),
}
test_short_time = as_tests(SHORT_TIME)


def test_windows_that_leave_a_gap_fail_the_call():
    compiled = compile_program(istft(8, 8), noise(5, 3, 2), taper(8))
    with pytest.raises(Exception, match="the windows leave a sample uncovered"):
        compiled(noise(5, 3, 2), torch.hann_window(8))


def test_a_signal_shorter_than_a_frame_is_rejected():
    def program(x):
        return torch.stft(x, 16, center=False, return_complex=True).abs()

    refuses("n_fft is 16, but the signal has only 9 samples", program, noise(9), script=True)


def test_a_chirp_that_needs_64_bits_is_not_narrowed():
    refuses("does not fit in i32", spectrum(fft.rfft), noise(50_021), flags=["--narrow-64bit"])


def test_a_long_named_length_takes_no_square_of_memory():
    check(spectrum(fft.rfft), noise(1, 9), shapes=["rows,n"], also=[(noise(1, 300_007),)])
