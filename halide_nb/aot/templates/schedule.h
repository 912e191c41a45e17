// The schedule of $name, written by halide_nb for:
$settings
#pragma once

#include "Halide.h"

inline void apply_schedule_$name(
    ::Halide::Pipeline pipeline,
    [[maybe_unused]] ::Halide::Target target) {
    using namespace ::Halide;

    // The Func called `name`, or else the nth of those called `stem`, which Halide tells apart
    // by a $$ and a number.
    [[maybe_unused]] auto find_func = [&](std::string name, std::string stem = "", size_t nth = 0) {
        std::map<std::string, std::map<int, Func>> by_stem;
        for (const Func &output : pipeline.outputs()) {
            for (auto [label, function] : Internal::find_transitive_calls(output.function())) {
                const size_t end = label.find('$$');
                const int number = end == label.npos ? -1 : std::atoi(label.c_str() + end + 1);
                by_stem[label.substr(0, end)].emplace(number, Func(function));
            }
        }
        const bool is_named = by_stem.count(name);
        const auto &found = by_stem[is_named ? name : stem];
        nth = is_named ? 0 : nth;
        _halide_user_assert(nth < found.size()) << "The pipeline has no Func " << name << ".\n";
        return std::next(found.begin(), nth)->second;
    };

$body}
