// Preloaded, this puts a process's wall clock ahead by the seconds in the file that STEPPED_CLOCK names.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>

static long ahead_s() {
  static auto *shared = (volatile long *)mmap(
      nullptr, sizeof(long), PROT_READ, MAP_SHARED, open(getenv("STEPPED_CLOCK"), O_RDONLY | O_CLOEXEC), 0);
  return *shared;
}

// A deadline as the kernel's clock has it. Monotonic ones are far smaller, and stay as they are.
static timespec unstepped(const timespec *deadline) {
  return {deadline->tv_sec - (deadline->tv_sec > 1000000000 ? ahead_s() : 0), deadline->tv_nsec};
}

extern "C" int clock_gettime(clockid_t clock, timespec *now) {
  static auto real = (decltype(&clock_gettime))dlsym(RTLD_NEXT, "clock_gettime");
  int result = real(clock, now);
  if (clock == CLOCK_REALTIME) now->tv_sec += ahead_s();
  return result;
}

extern "C" int gettimeofday(timeval *now, void *) {
  timespec exact;
  clock_gettime(CLOCK_REALTIME, &exact);
  *now = {exact.tv_sec, exact.tv_nsec / 1000};
  return 0;
}

extern "C" int pthread_mutex_timedlock(pthread_mutex_t *mutex, const timespec *deadline) {
  timespec due = unstepped(deadline);
  return pthread_mutex_clocklock(mutex, CLOCK_REALTIME, &due);
}

extern "C" int sem_timedwait(sem_t *semaphore, const timespec *deadline) {
  timespec due = unstepped(deadline);
  return sem_clockwait(semaphore, CLOCK_REALTIME, &due);
}

extern "C" int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex, const timespec *deadline) {
  timespec due = unstepped(deadline);
  return pthread_cond_clockwait(condition, mutex, due.tv_sec > 1000000000 ? CLOCK_REALTIME : CLOCK_MONOTONIC, &due);
}
