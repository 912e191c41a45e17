// Keeps the message of a failed call, where the runtime's own handler would end the process.
#ifndef HALIDE_NB_ERRORS
#define HALIDE_NB_ERRORS
#include <atomic>
#include <mutex>
#include <string>
#include <vector>

// Hidden, because each extension in a process has its own runtime to install a handler in.
#ifdef __GNUC__
#pragma GCC visibility push(hidden)
#endif
namespace halide_nb {

class Errors {
public:
    // The message of a call that failed, or an empty string. Its buffers end up on the host alone.
    template<typename Call>
    static std::string of(Call call, const std::vector<halide_buffer_t *> &buffers) {
        std::call_once(is_installed, [] { previous = halide_set_error_handler(note); });
        std::string message;
        calls++;
        own = &message;
        int status = call();
        for (halide_buffer_t *buffer : buffers) {
            if (!buffer->device) continue;
            if (status == 0) status = halide_copy_to_host(nullptr, buffer);
            halide_device_free(nullptr, buffer);
        }
        own = nullptr;
        calls--;
        if (status == 0) return "";
        std::lock_guard<std::mutex> guard(lock);
        if (message.empty()) message.swap(from_worker);
        message.erase(message.find_last_not_of('\n') + 1);
        if (!message.empty()) return message;
        return "The pipeline failed with error code " + std::to_string(status) + ".";
    }

private:
    static void note(void *context, const char *message) {
        if (calls == 0) return previous(context, message);
        std::lock_guard<std::mutex> guard(lock);
        (own ? *own : from_worker) = message;
    }

    static inline std::once_flag is_installed;
    static inline halide_error_handler_t previous;
    static inline std::atomic<int> calls;
    static inline thread_local std::string *own;
    static inline std::string from_worker;
    static inline std::mutex lock;
};

}  // namespace halide_nb
#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#endif
