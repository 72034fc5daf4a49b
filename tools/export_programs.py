"""Exports the programs of tests/programs from JAX, as StableHLO and sdy text.

    python tools/export_programs.py                # rewrites models/ and bench/
    python tools/export_programs.py gpt_forward    # rewrites the named programs only
    python tools/export_programs.py --scale 5 --devices 64 -o big.mlir   # compile-only, about 1k ops a layer

Needs flax 0.12.8 and optax 0.2.9. Every program accepts any finite float input; integers lie in [0, 64) unless an
`// int-range:` line says otherwise.
"""

import argparse
from pathlib import Path

import jax_programs.models  # noqa: F401 (registers its programs)
from jax_programs.exporting import PROGRAMS
from jax_programs.workloads import export_scale

CORPUS = Path(__file__).resolve().parents[1] / "tests" / "programs"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="programs to export (default: all)")
    parser.add_argument("--scale", type=int, metavar="LAYERS", help="export one large GPT step")
    parser.add_argument("--devices", type=int, default=64, metavar="N", help="for --scale")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="for --scale")
    options = parser.parse_args()

    if options.scale is not None:
        if options.output is None or min(options.scale, options.devices) < 1:
            parser.error("--scale needs -o FILE and positive LAYERS and N")
        options.output.parent.mkdir(parents=True, exist_ok=True)
        options.output.write_text(export_scale(options.scale, options.devices))
        return
    if unknown := set(options.names) - set(PROGRAMS):
        parser.error(f"unknown programs: {', '.join(sorted(unknown))}")
    for name in options.names or PROGRAMS:
        folder, build, int_range, debug_info = PROGRAMS[name]
        header = f"// {build.__doc__}\n"
        if int_range:
            header += f"// int-range: {int_range[0]} {int_range[1]}\n"
        path = CORPUS / folder / f"{name}.mlir"
        path.parent.mkdir(exist_ok=True)
        path.write_text(header + build().as_text(debug_info=debug_info))
        print(f"{folder}/{path.name}")


if __name__ == "__main__":
    main()
