namespace ${name}_source {
$generator}  // namespace ${name}_source

// In another Generator, call $name::generate(this, {inputs...}).
namespace {
class $name final {
public:
    struct Inputs {
$inputs    };

    $outputs;

    static Outputs generate(const ::Halide::GeneratorContext &context, const Inputs &inputs) {
        const std::unique_ptr<::Halide::Internal::AbstractGenerator> generator =
            ${name}_source::$generator_class::create(context, "$name", "$name");
        (void)inputs;
$bindings        generator->build_pipeline();
        return $result;
    }

    static Outputs generate(const ::Halide::Internal::GeneratorBase *caller, const Inputs &inputs) {
        return generate(caller->context(), inputs);
    }

    static Outputs generate(const ::Halide::Target &target, const Inputs &inputs) {
        return generate(::Halide::GeneratorContext(target), inputs);
    }

    $name() = delete;
};
}  // namespace
