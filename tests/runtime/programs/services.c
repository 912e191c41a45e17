// Calls the rest of the runtime directly. It prints each check that fails.
#include <stdio.h>
#include <stdlib.h>

#include "work.h"

#define CHECK(condition) ((condition) ? 0 : printf("line %d: %s\n", __LINE__, #condition))

static int errors;
static void count_error(void *context, const char *message) { errors++; }

static struct halide_mutex mutex;
static struct halide_cond changed;
static int total;

static void add(void *amount) {
  for (int i = 0; i < 1000; i++) {
    halide_mutex_lock(&mutex);
    total += *(int *)amount;
    halide_cond_signal(&changed);
    halide_mutex_unlock(&mutex);
  }
}

static void check_threads(void) {
  CHECK(halide_get_num_threads() == 3);  // from HL_NUM_THREADS
  CHECK(halide_set_num_threads(5) == 3 && halide_get_num_threads() == 5);
  for (int i = 0; i < 3; i++) {
    CHECK(run_work(quiet, NULL, i) == 0);
    halide_shutdown_thread_pool();
  }
  halide_set_num_threads(-1);
  CHECK(errors-- == 1 && halide_get_num_threads() == 5);

  int amounts[] = {1, 2};
  struct halide_thread *threads[2];
  for (int i = 0; i < 2; i++) threads[i] = halide_spawn_thread(add, &amounts[i]);
  halide_mutex_lock(&mutex);
  while (total < 3000) halide_cond_wait(&changed, &mutex);
  halide_mutex_unlock(&mutex);
  for (int i = 0; i < 2; i++) halide_join_thread(threads[i]);
  CHECK(total == 3000);
}

static struct halide_semaphore_t turns[2];

// Two of these take turns to append digits to the total.
static int take_turn(void *context, int min, int extent, uint8_t *other, void *parent) {
  total = total * 10 + min;
  halide_semaphore_release((struct halide_semaphore_t *)other, 1);
  return min == 7 ? 42 : 0;
}

static int take_turns(int count) {
  struct halide_semaphore_acquire_t needs[] = {{&turns[0], 1}, {&turns[1], 1}};
  struct halide_parallel_task_t tasks[] = {
      {take_turn, (uint8_t *)&turns[1], "low", &needs[0], 1, 1, count, 0, true},
      {take_turn, (uint8_t *)&turns[0], "high", &needs[1], 1, 5, count, 0, true}};
  halide_semaphore_init(&turns[0], 1);
  halide_semaphore_init(&turns[1], 0);
  total = 0;
  return halide_do_parallel_tasks(NULL, 2, tasks, NULL);
}

static int add_index(void *context, int min, int extent, uint8_t *mutexes, void *parent) {
  halide_mutex_array_lock((struct halide_mutex_array *)mutexes, 1);
  total += min;
  return halide_mutex_array_unlock((struct halide_mutex_array *)mutexes, 1);
}

static int skip_loop(void *context, halide_task_t task, int min, int size, uint8_t *closure) {
  return size;
}

static void check_parallel_tasks(void) {
  void *mutexes = halide_mutex_array_create(2);
  struct halide_parallel_task_t task = {add_index, mutexes, "sum", NULL, 0, 1, 100, 0, false};
  total = 0;
  CHECK(halide_do_parallel_tasks(NULL, 1, &task, NULL) == 0 && total == 5050);
  halide_mutex_array_destroy(NULL, mutexes);
  halide_set_custom_parallel_runtime(
      skip_loop, halide_default_do_task, halide_default_do_loop_task,
      halide_default_do_parallel_tasks, halide_default_semaphore_init,
      halide_default_semaphore_try_acquire, halide_default_semaphore_release);
  CHECK(run_work(quiet, NULL, 1) == 8);
  CHECK(halide_set_custom_do_par_for(halide_default_do_par_for) == skip_loop);
}

static void *find_the_total(const char *name) { return &total; }

static void check_symbols(void) {
  CHECK(!halide_get_symbol("no such symbol") && !halide_load_library("no such library"));
#if defined(__linux__) && !defined(__arm__) && !defined(__aarch64__)  // Those are linked statically.
  CHECK(halide_get_symbol("printf") == printf);
  CHECK(halide_get_library_symbol(halide_load_library("libm.so.6"), "cos"));
#endif
  CHECK(halide_set_custom_get_symbol(find_the_total) == halide_default_get_symbol);
  CHECK(halide_get_symbol("anything") == &total);
}

static struct halide_buffer_t shorts(void *host, halide_dimension_t *shape) {
  struct halide_buffer_t buffer = {
      .host = host, .type = {halide_type_int, 16, 1}, .dimensions = 2, .dim = shape};
  return buffer;
}

static void check_buffers(void) {
  int16_t whole[3][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}}, part[4];
  halide_dimension_t wide[] = {{0, 3, 1}, {0, 3, 3}}, rows[] = {{1, 2, 1}, {1, 2, 2}};
  halide_dimension_t columns[] = {{1, 2, 2}, {1, 2, 1}};
  struct halide_buffer_t source = shorts(whole, wide), to = shorts(part, rows);
  CHECK(!halide_buffer_copy(NULL, &source, NULL, &to) && part[1] == 6 && part[2] == 8);
  to.dim = columns;
  CHECK(!halide_buffer_copy(NULL, &source, NULL, &to) && part[1] == 8 && part[2] == 6);
  CHECK(halide_buffer_copy(NULL, &to, NULL, &source) < 0 && errors-- == 1);
  CHECK(!halide_copy_to_host(NULL, &to) && !halide_reuse_device_allocations(NULL, true));
}

static void check_cache(void) {
  halide_dimension_t shape[] = {{0, 3, 1}, {0, 3, 3}};
  struct halide_buffer_t a = shorts(NULL, shape), b = a, bounds = a, *tuple[] = {&a, &b};
  const uint8_t key[] = "key";
  for (int i = 0; i < 3; i++) {
    int is_miss = halide_memoization_cache_lookup(NULL, key, 3, &bounds, 2, tuple);
    CHECK(is_miss == (i != 1));
    if (is_miss) {
      a.host[17] = 1, b.host[17] = 2;
      halide_memoization_cache_store(NULL, key, 3, &bounds, 2, tuple, true, 1ull << 40);
    } else {
      halide_memoization_cache_evict(NULL, 1ull << 40);  // while it is in use
    }
    CHECK(a.host[17] == 1 && b.host[17] == 2);
    halide_memoization_cache_release(NULL, a.host);
    halide_memoization_cache_release(NULL, b.host);
  }
  halide_memoization_cache_cleanup();
}

int main(void) {
  halide_set_error_handler(count_error);
  check_threads();
  CHECK(take_turns(2) == 0 && total == 1526);
  CHECK(take_turns(9) == 42);
  check_parallel_tasks();
  check_symbols();
  check_buffers();
  check_cache();
  CHECK(halide_float16_bits_to_float(0xC100) == -2.5f && halide_float16_bits_to_double(1) == 0x1p-24);
  CHECK(halide_malloc(NULL, SIZE_MAX - 9) == NULL);
  CHECK(errors == 0);

  for (int feature = 0; feature < halide_target_feature_end; feature++) {
    uint64_t words[2] = {0};
    words[feature / 64] = 1ull << feature % 64;
    if (!halide_can_use_target_features(2, words)) printf("lacks %d\n", feature);
  }
  return run_work(traced, NULL, 1) || halide_shutdown_trace();
}
