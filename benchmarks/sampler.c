/* Counts ticks of the process's CPU clock, by what the thread that is running is doing. See threads.py. */
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>

int PyGILState_Check(void);

long ticks[3]; /* on the main thread; on another that holds the GIL; on another that does not */
static pthread_t main_thread;

static void count(int signal) {
    int kind = pthread_equal(pthread_self(), main_thread) ? 0 : PyGILState_Check() ? 1 : 2;
    __sync_fetch_and_add(&ticks[kind], 1);
}

void sample_every(long microseconds) {
    struct sigaction action = {.sa_handler = count, .sa_flags = SA_RESTART};
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    main_thread = pthread_self();
    sigaction(SIGPROF, &action, 0);
    setitimer(ITIMER_PROF, &timer, 0);
}
