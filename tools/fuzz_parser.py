"""Damages MLIR files at random, and checks that the parser either reads them faithfully or raises `shardpass.Error`.

    python tools/fuzz_parser.py --count 20000 [--seed 1] [--against-jax] [FILE or FOLDER ...]

With `--against-jax` it also lists the inputs on which we and jaxlib's MLIR disagree.
"""

import argparse
import contextlib
import random
import re
import sys
import time
import traceback
from collections import Counter
from pathlib import Path

import shardpass

TESTS = Path(__file__).parents[1] / "tests"
SAMPLES = TESTS / "text" / "samples"
LONGEST_INPUT = 20_000
MOST_SECONDS = 2

_TOKEN = re.compile(r'"[^"\n]*"|[%@#^!]?[A-Za-z_][\w.]*|%?\d+|->|\S')
_NUMBER = re.compile(r"(?<![%\w])-?\d+|(?<=x)\d+")
_TYPE = re.compile(r"tensor<(?:[^<>]|<\w+>)*>")
_ELEMENT = re.compile(r"(?<=[x<])(?:u?i\d+|b?f\d+|complex<f\d+>)(?=>)")
_ODD_NUMBERS = ["-1", "0", "1", "2", "3", "7", "99", str(2**31), str(2**63), "9" * 30, "0x7F", "1.5"]
_ODD_ELEMENTS = ["i1", "i4", "i32", "ui8", "i64", "bf16", "f32", "f64", "complex<f32>", "index"]
_ODD_TYPES = ["tensor<?xf32>", "tensor<*xf32>", "tensor<0xf32>", "tuple<>", "i32", "!stablehlo.token", "!a.b"]
_ODD_TEXT = ['"', "\\", "\n", "//", "é", "\udcff", "\ud800", "(" * 200, "[" * 200, "{a=" * 200, "loc(", "^bb1:", "{-#"]


def _replace(text, rng, pattern, choose):
    matches = list(pattern.finditer(text))
    if not matches:
        return text
    match = rng.choice(matches)
    return text[: match.start()] + choose(match[0], [other[0] for other in matches]) + text[match.end() :]


def _replace_everywhere(text, rng, pattern, choices):
    """Keeps a value's uses in step with its definition, so that the damage reaches the verifiers."""
    found = pattern.findall(text) or ["tensor"]
    return text.replace(rng.choice(found), rng.choice(choices + found))


def _reorder_lines(text, rng):
    lines = text.splitlines(keepends=True) or [""]
    line = lines.pop(rng.randrange(len(lines)))
    for _ in range(rng.randrange(3)):
        lines.insert(rng.randint(0, len(lines)), line)
    return "".join(lines)


DAMAGES = [
    lambda text, rng: text[: rng.randint(0, len(text))],
    lambda text, rng: _replace(text, rng, _TOKEN, lambda token, _: ""),
    lambda text, rng: _replace(text, rng, _TOKEN, lambda token, _: f"{token} {token}"),
    lambda text, rng: _replace(text, rng, _TOKEN, lambda _, tokens: rng.choice(tokens)),
    lambda text, rng: _replace(text, rng, _TOKEN, lambda token, _: rng.choice(_ODD_TEXT) + token),
    lambda text, rng: _replace(text, rng, _NUMBER, lambda *_: rng.choice(_ODD_NUMBERS)),
    lambda text, rng: _replace(text, rng, _ELEMENT, lambda *_: rng.choice(_ODD_ELEMENTS)),
    lambda text, rng: _replace(text, rng, _TYPE, lambda _, types: rng.choice(types + _ODD_TYPES)),
    lambda text, rng: _replace_everywhere(text, rng, _TYPE, _ODD_TYPES),
    lambda text, rng: _replace_everywhere(text, rng, _ELEMENT, _ODD_ELEMENTS),
    _reorder_lines,
]


def seed_texts(paths):
    """Each file that is small enough, in custom form, in generic form and with locations."""
    files = [file for path in paths for file in (sorted(path.rglob("*.mlir")) if path.is_dir() else [path])]
    texts = []
    for file in files:
        if file.stat().st_size <= LONGEST_INPUT:
            with contextlib.suppress(shardpass.Error):
                module = shardpass.parse(file, name="seed.mlir")
                forms = ({}, {"generic": True}, {"debug_info": True})
                texts += [shardpass.to_text(module, **form) for form in forms]
    return texts


def damaged(texts, seed, count):
    for index in range(count):
        rng = random.Random(f"{seed}/{index}")
        text = rng.choice(texts)
        for _ in range(rng.choice([1, 1, 1, 2, 3])):
            text = rng.choice(DAMAGES)(text, rng)
        yield text


def refusal_of(text):
    """The error for `text`, or None if it is valid. Raises if the parser or printer misbehaves."""
    try:
        module = shardpass.parse(text)
    except shardpass.Error as error:
        assert re.match(r"<input>:\d+:\d+: error: ", str(error)), f"no place in: {error}"
        return error
    printed = shardpass.to_text(module)
    for again in (printed, shardpass.to_text(module, generic=True, debug_info=True)):
        assert shardpass.to_text(shardpass.parse(again)) == printed, "the printed text reads as another module"
    return None


def _disagreement(text, refusal):
    from jax._src.interpreters import mlir
    from jaxlib.mlir import ir

    with mlir.make_ir_context() as context:
        context.allow_unregistered_dialects = True
        try:
            ir.Module.parse(text.encode(errors="replace"))
        except ir.MLIRError as error:
            complaints = [diagnostic.message for diagnostic in error.error_diagnostics]
            return None if refusal else f"only jaxlib refuses: {complaints[:1]}"
    return refusal and f"only we refuse: {refusal.diagnostic.message}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*", type=Path, default=[SAMPLES, TESTS / "programs", TESTS / "kernel"])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=5000)
    parser.add_argument("--against-jax", action="store_true")
    parser.add_argument("--save", type=Path, default=Path("build/fuzz"), help="where to keep the inputs that fail")
    options = parser.parse_args()
    tally, disagreements = Counter(), Counter()
    for index, text in enumerate(damaged(seed_texts(options.paths), options.seed, options.count)):
        try:
            start, refusal = time.process_time(), refusal_of(text)
            assert time.process_time() - start < MOST_SECONDS, "too slow"
        except Exception:
            options.save.mkdir(parents=True, exist_ok=True)
            file = options.save / f"{options.seed}-{index}.mlir"
            file.write_text(text, errors="replace")
            print(file, *traceback.format_exc().splitlines(keepends=True)[-4:], sep="\n")
            tally["failed"] += 1
            continue
        tally["refused" if refusal else "read"] += 1
        if options.against_jax and (message := _disagreement(text, refusal)):
            disagreements[re.sub(r"\d+", "N", message)[:160]] += 1
    for message, count in sorted(disagreements.items()):
        print(f"{count:5} {message}")
    print(", ".join(f"{tally[outcome]} {outcome}" for outcome in ("read", "refused", "failed")))
    return 1 if tally["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
