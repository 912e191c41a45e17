// Ends or unloads the runtime at awkward moments, as its first argument says.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "work.h"

static Work *work;
static pthread_barrier_t step;

static void must(bool holds, const char *what) {
  if (!holds) printf("%s\n", what), fflush(stdout), _exit(1);
}

static void *load(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  must(library, dlerror());
  work = (Work *)dlsym(library, "quiet");
  return library;
}

static void run(void) { must(run_work(work, NULL, 2) == 0, "The pipeline failed."); }

static int thread_count(void) {
  int count = -2;
  DIR *threads = opendir("/proc/self/task");
  while (readdir(threads)) count++;
  closedir(threads);
  return count;
}

static void run_in_child(void (*action)(void)) {
  int status;
  if (!fork()) action(), exit(0);
  must(wait(&status) > 0 && status == 0, "The child failed.");
}

static void do_nothing(void) {}

static void *outlive_the_library(void *unused) {
  run();
  pthread_barrier_wait(&step);
  pthread_barrier_wait(&step);
  return NULL;
}

static void unload_repeatedly(const char *path) {
  size_t before = 0;
  pthread_barrier_init(&step, NULL, 2);
  for (int i = 0; i < 40; i++) {
    void *library = load(path);
    pthread_t thread;
    pthread_create(&thread, NULL, outlive_the_library, NULL);
    run();
    pthread_barrier_wait(&step);
    dlclose(library);
    must(!dlopen(path, RTLD_NOW | RTLD_NOLOAD), "The library is still loaded.");
    pthread_barrier_wait(&step);
    pthread_join(thread, NULL);
    if (i == 9) before = mallinfo2().uordblks;
  }
  must(mallinfo2().uordblks < before + 30 * 1000, "Memory leaked.");
  while (thread_count() > 1) sched_yield();  // A joined thread may linger for a moment.
  run_in_child(do_nothing);
}

static void *run_forever(void *unused) {
  for (;;) run();
  return NULL;
}

static int exit_from_task(void *context, halide_task_t task, int index, uint8_t *closure) {
  if (index == 7) exit(0);
  return task(context, index, closure);
}

int main(int count, char **words) {
  if (!strcmp(words[1], "unload")) return unload_repeatedly(words[2]), 0;
  void *library = load(words[2]);
  run();
  if (!strcmp(words[1], "share the runtime")) {
    dlopen(words[2], RTLD_NOW | RTLD_GLOBAL);  // So the others use this one's runtime.
    // The second takes the address of the first, but must not take its memoized values.
    for (int i = 3; i < count; i++) {
      void *other = load(words[i]);
      run();
      int threads = thread_count();
      dlclose(other);
      must(thread_count() == threads, "The shared runtime's threads were stopped.");
    }
    load(words[2]);
    run();
  } else if (!strcmp(words[1], "fork")) {
    run_in_child(run);
  } else if (!strcmp(words[1], "exit while running")) {
    pthread_t thread;
    pthread_create(&thread, NULL, run_forever, NULL);
    run();
  } else {
    halide_do_task_t (*set)(halide_do_task_t) = dlsym(library, "halide_set_custom_do_task");
    set(exit_from_task);
    run();
    return 1;
  }
  return 0;
}
