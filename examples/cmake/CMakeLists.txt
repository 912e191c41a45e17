# cmake -S . -B build -DHalideNb_DIR="$(halide-nb cmake-dir)"
# cmake --build build
# build/sharpen

cmake_minimum_required(VERSION 3.22)
project(sharpen CXX)

find_package(HalideNb REQUIRED)

add_halide_generator(filters SOURCES filters.py)
add_halide_runtime(runtime)

# Open build/box_blur.stmt.html to see what the schedule became.
add_halide_library(box_blur FROM filters USE_RUNTIME runtime PARAMS radius=2 STMT_HTML page)

# On x86, this library holds two versions of its code, and a call runs the best that it can.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(faster cmake-avx2-fma)
endif()
add_halide_library(add_detail FROM filters USE_RUNTIME runtime NAMESPACE filters
                   TARGETS ${faster} cmake)

add_executable(sharpen main.cpp)
target_link_libraries(sharpen PRIVATE box_blur add_detail)
