#ifndef HALIDE_NB_${guard}_H
#define HALIDE_NB_${guard}_H

$abi
#ifndef HALIDE_FUNCTION_ATTRS
#define HALIDE_FUNCTION_ATTRS
#endif

// A pipeline returns zero, or an error code once it has called the error handler. Its `_argv`
// takes the same arguments in an array: each buffer itself, and the address of each scalar.
$declarations
#endif
