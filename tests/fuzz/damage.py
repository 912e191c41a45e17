"""Damages `.hlpipe` files at random, and reads them: python -m tests.fuzz.damage 0:20000"""

import random
import resource
import signal
import sys
import traceback
import warnings
from collections import Counter

import psutil

import halide_nb as hl
from halide_nb.language.hlpipe.decoding import decode
from halide_nb.language.hlpipe.encoding import encode
from halide_nb.language.hlpipe.layout import ENUMS, SCALARS, TABLES, tables_in
from halide_nb.language.snapshot import snapshot
from halide_nb.language.source.schedules import schedule_text
from halide_nb.program.resolve import resolve
from tests.fuzz.sandbox import Sandbox
from tests.language.hlpipe.programs import PROGRAMS, constrained, extern_stage

MORE_MEMORY = 256 << 20
CPU_SECONDS = 5
_NUMBERS = (0, 1, 2, 3, 8, 32, 64, 255, -1, 1 << 16, (1 << 31) - 1, -(1 << 31))


def damage_bytes(rng, data):
    if rng.random() < 0.1:
        return data[: rng.randrange(len(data))]
    damaged = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 8])):
        at, other = rng.randrange(len(data) // 4) * 4, rng.randrange(len(data) // 4) * 4
        number = rng.choice(_NUMBERS).to_bytes(4, "little", signed=True)
        patch = rng.choice([number, data[other : other + 4], rng.randbytes(1)])
        at += rng.randrange(4) if len(patch) == 1 else 0
        damaged[at : at + len(patch)] = patch
    return bytes(damaged)


def damage_tables(rng, data):
    """The result is a sound FlatBuffer, so it gets further than most damaged bytes do."""
    root = decode(data)
    places = [(table, field) for table in tables_in(root) for field in TABLES[table.tag]]
    by_field, by_type = {}, {}
    for table, field in places:
        by_field.setdefault((table.tag, field), []).append(table)
        by_type.setdefault((field.type, field.is_vector), []).append((table, field))
    for _ in range(rng.choice([1, 1, 2])):
        (_, field), tables = rng.choice(list(by_field.items()))
        table, (other, alike) = rng.choice(tables), rng.choice(by_type[field.type, field.is_vector])
        value = getattr(other, alike.name)
        if field.is_vector:
            own = getattr(table, field.name)
            value = rng.choice([value, own[1:], own[::-1], own + own[:1], own + value[:1]])
        elif field.type in ENUMS:
            value = rng.choice(ENUMS[field.type])
        elif field.type in SCALARS:
            kind = SCALARS[field.type]
            fitting = [
                n for n in _NUMBERS if kind.min_val is None or kind.min_val <= n <= kind.max_val
            ]
            value = kind.py_type(rng.choice(fitting))
        if table not in tables_in(value):  # which would make a loop
            setattr(table, field.name, value)
    return encode(root)


def verdict(data):
    """Anything but a HalideError is a fault, in reading or in what an explorer would do next."""
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = snapshot(hl.deserialize_pipeline(data, externs=["scale"]))
            schedule_text(*program)
            resolve(*program)
    except hl.HalideError as error:
        return f"refused: {error}"
    except Exception:
        return f"FAILED: {traceback.format_exc(limit=-3)}"
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return "read"


def cap():
    def stop(*_):
        raise TimeoutError

    signal.signal(signal.SIGVTALRM, stop)
    most = psutil.Process().memory_info().vms + MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (most, most))


def verdicts(files, seeds):
    def damaged(seed):
        rng = random.Random(seed)
        return rng.choice([damage_bytes, damage_tables])(rng, rng.choice(files))

    return {seed: verdict(damaged(seed)) for seed in seeds}


def samples():
    import halide

    programs = [*PROGRAMS, extern_stage]
    with warnings.catch_warnings(action="ignore"):
        return [
            module.serialize_pipeline(pipeline)
            for module in (halide, hl)
            for pipeline in (
                constrained(module),
                *(module.Pipeline(it(module)[0]) for it in programs),
            )
        ]


def run(seeds):
    with Sandbox(cap, timeout=3600) as sandbox:
        return sandbox.call(verdicts, samples(), seeds)


if __name__ == "__main__":
    from tests.fuzz import damage
    from tests.fuzz.__main__ import seed_range

    results = damage.run(seed_range(sys.argv[1]))
    failures = {text: seed for seed, text in results.items() if text.startswith("FAILED")}
    print(*(f"seed {seed} {text}" for text, seed in failures.items()), sep="\n")
    print(dict(Counter(text.partition(":")[0] for text in results.values())))
    sys.exit(bool(failures))
