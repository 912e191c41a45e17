"""Pipelines for either implementation. Each function gives its outputs and its inputs."""

import numpy as np

IMAGE = np.random.default_rng(0).integers(1, 100, (12, 16), dtype=np.int32)
SIZE = [8, 6]


def parts(hl, funcs):
    src, k = hl.ImageParam(hl.Int(32), 2, "src"), hl.Param(hl.Int(32), "k", 3)
    src.set(hl.Buffer(IMAGE))
    return src, k, hl.Var("x"), hl.Var("y"), *map(hl.Func, funcs.split())


def integers(hl):
    src, k, x, y, out = parts(hl, "out")
    a, b, u = hl.i16(src[x, y] - 50), hl.i16(src[x + 1, y] - 40), hl.u8(src[x, y + 1] * k)
    pairwise = """absd saturating_add saturating_sub halving_add halving_sub rounding_halving_add
        widening_add widening_sub widening_mul div_round_to_zero min max"""
    shifts = "rounding_shift_left rounding_shift_right widening_shift_left widening_shift_right"
    unary = "abs popcount count_leading_zeros count_trailing_zeros likely likely_if_innermost"
    values = [getattr(hl, name)(a, b | 1) for name in pairwise.split()]
    values += [getattr(hl, name)(a, 2) for name in shifts.split()]
    values += [getattr(hl, name)(u | 4) for name in unary.split()[1:]]
    values += [hl.abs(a), a / b, a % b, a << 2, a >> 3, a & b, a ^ b, ~a, hl.lerp(a, b, u)]
    values += [hl.mul_shift_right(a, b, 3), hl.rounding_mul_shift_right(a, b, 3)]
    values += [hl.widening_mul(a, u), hl.widen_right_add(hl.i32(a), b), hl.u8_sat(a * 9)]
    values += [hl.extract_bits(hl.UInt(8), a, 3), hl.concat_bits([u, ~u]), hl.mux(x, [a, b, -a])]
    values += [(a > b) ^ (a >= 0), ~(a == b) & (a != 3) | (a <= b), hl.cast(hl.Bool(), a)]
    values += [hl.memoize_tag(a, k), hl.require(k > 0, a, k), hl.print_when(k < 0, a, "a")]
    values += [src[hl.unsafe_promise_clamped(src[x, y] / 8, 0, 15), y], src.width()]
    values += [hl.target_bits(), hl.target_natural_vector_size(hl.Int(32)) > 1]
    values += [hl.target_os_is(hl.get_host_target().os), hl.target_arch_is(hl.TargetArch.Hexagon)]
    values += [hl.target_has_feature(hl.TargetFeature.Metal)]
    out[x, y] = sum(hl.i32(value) * (i + 1) for i, value in enumerate(values))
    return [out], [src, k]


def floats(hl):
    src, k, x, y, out = parts(hl, "out")
    a, b = hl.f32(src[x, y]) / 128, hl.f32(src[x + 1, y] + k) / 64
    unary = """sqrt floor ceil trunc round exp log sin cos tan asin acos atan sinh cosh tanh asinh
        atanh erf fast_exp fast_log fast_sin fast_cos is_nan is_inf is_finite"""
    values = [getattr(hl, name)(a) for name in unary.split()]
    values += [hl.pow(a, b), hl.fast_pow(a, b), hl.atan2(a, b), hl.acosh(a + 1), b % 0.375]
    values += [hl.fast_inverse(a + 9), hl.fast_inverse_sqrt(a + 99), hl.exp(hl.f64(a))]
    values += [hl.strict_float(hl.select(a != b, hl.min(a * b + a, b / 3 - a), -a))]
    values += [hl.reinterpret(hl.Float(32), hl.reinterpret(hl.Int(32), a) + 1), hl.lerp(a, b, a)]
    out[x, y] = sum(hl.f32(value) for value in values)
    return [out], [src, k]


def library(hl):
    src, k, x, y, swapped, out, best = parts(hl, "swapped out best")
    table = hl.Buffer(np.arange(24, dtype=np.int32).reshape(4, 6)[::-1, ::2].T, "table")
    table.set_min([-1, 2])
    edges = hl.BoundaryConditions
    kinds = (edges.repeat_edge, edges.mirror_interior, edges.repeat_image)
    padded = [kind(source) for kind in kinds for source in (src, table)]
    padded.append(edges.constant_exterior(src, 7))
    r, s = hl.RDom([(0, k), (-1, 3)], "r"), hl.RDom([(0, 4)], "s")
    r.where(r.x > r.y)
    swapped[x, y] = sum(f[x - 3, y - 2] for f in padded)
    swapped[hl.scatter([s.x, s.x + 1]), y] = hl.gather([swapped[s.x + 1, y], swapped[s.x, y]])
    out[x, y] = (hl.sum(swapped[x + r.x, y + r.y]), hl.maximum(src[x + s.x, y]))
    best[x, y] = hl.argmin(src[x + s.x, y])[0]
    swapped.compute_root()
    out.output_buffers()[0].dim(0).set_min(0)
    return [out, best], [src, k]


def directives(hl):
    src, k, x, y, f, g, h, total, out = parts(hl, "f g h total out")
    xo, yo, xi, yi, t, u = map(hl.Var, ["xo", "yo", "xi", "yi", "t", "u"])
    r, ro, ri = hl.RDom([(0, 7)], "r"), hl.RVar("ro"), hl.RVar("ri")
    f[x, y] = src[x, y] * k
    g[x, y] = f[x, y] + f[x + 1, y]
    h[x, y] = hl.memoize_tag(src[x + 1, y], k) - x
    total[x] = 0
    total[x] += f[x, r.x]
    out[x, y] = g[x, y] + g[x, y + 1] + h[x, y] + f[x, y] + total[x]
    out.tile(x, y, xo, yo, xi, yi, 4, 2).vectorize(xi, 2).fuse(xo, yo, t).bound(y, 0, 6)
    out.specialize(k > 2).parallel(t)
    out.specialize(k == 1)
    out.specialize_fail("k is out of range")
    g.store_at(out, t).compute_at(out, yi).fold_storage(y, 4).rename(x, u).unroll(u, 2)
    h.compute_root().reorder_storage(y, x).align_storage(y, 4).align_bounds(x, 2, 1).memoize()
    h.never_partition([x]).prefetch(src, y, y, 2)
    f.clone_in(out).compute_at(out, yi).hoist_storage(out, t)
    f.in_(g).compute_at(out, yi).store_at(out, t).store_in(hl.MemoryType.Heap)
    total.async_()
    src.in_().compute_root().vectorize(hl._0, 2)
    total.compute_root().update().split(r.x, ro, ri, k).rfactor(ro, u).compute_root()
    return [out], [src, k]


def fused(hl):
    src, k, x, y, f, g, out = parts(hl, "f g out")
    r = hl.RDom([(0, 16), (0, 12)], "r")
    f[x, y] = src[x, y] + k
    g[x, y] = src[x, y] * 2
    out[x, y] = f[x, y] + g[x + 1, y]
    out[src[r.x, r.y] % 8, 0] += 1
    f.compute_root().vectorize(x, 4)
    g.compute_root().vectorize(x, 4).compute_with(f, y, hl.LoopAlignStrategy.AlignEnd)
    out.update().atomic().parallel(r.y)
    return [out], [src, k]


def extern_stage(hl):
    src, k, x, y, f, tiled, out = parts(hl, "f tiled out")
    f[x, y] = src[x, y]
    tiled.define_extern("scale", [f, src, k], hl.Int(32), [x, y])
    out[x, y] = tiled[x, y] + 1
    f.compute_root()
    tiled.compute_root().split(y, hl.Var("yo"), hl.Var("yi"), 2, hl.TailStrategy.GuardWithIf)
    return [out], [src, k]


def constrained(hl):
    src, k, x, y, out = parts(hl, "out")
    out[x, y] = src[x, y] * k
    src.dim(0).set_stride(2).dim(1).set_stride(2 * src.width())
    src.set_estimates([(0, 64), (1, 48)])
    k.set_range(1, 5)
    k.set_estimate(2)
    out.output_buffer().dim(0).set_min(0)
    out.set_estimates([(0, 32), (0, 24)])
    pipeline = hl.Pipeline(out)
    pipeline.add_requirement(k != 4, "k is", k)
    return pipeline


PROGRAMS = [integers, floats, library, directives, fused]
