$header
// The program defines this, as Halide's RunGen does.
extern "C" void halide_register_argv_and_metadata(int (*call)(void **),
                                                  const halide_filter_metadata_t *metadata,
                                                  const char *const *keys_and_values);

#ifdef HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC
extern "C" const char *const *HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC();
#endif

namespace {
struct halide_nb_registration_$flat_name {
    halide_nb_registration_$flat_name() {
        const char *const *extras = nullptr;
#ifdef HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC
        extras = HALIDE_REGISTER_EXTRA_KEY_VALUE_PAIRS_FUNC();
#endif
        halide_register_argv_and_metadata(::${qualified_name}_argv, ::${qualified_name}_metadata(), extras);
    }
} halide_nb_registered_$flat_name;
}  // namespace
