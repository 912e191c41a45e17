// Outputs stay on the device until halide_copy_to_host. Free each buffer's memory there.
#ifdef __cplusplus
extern "C" {
#endif
const struct halide_device_interface_t *$interface(void);
#ifndef HALIDE_HALIDERUNTIME_H
int halide_device_malloc(void *user_context, halide_buffer_t *buffer,
                         const struct halide_device_interface_t *device);
int halide_copy_to_device(void *user_context, halide_buffer_t *buffer,
                          const struct halide_device_interface_t *device);
void halide_device_release(void *user_context, const struct halide_device_interface_t *device);
#endif
#ifdef __cplusplus
}
#endif
