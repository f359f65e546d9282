/* Forks before it makes its handles, as a daemon does, and then has children that exit, exec and
 * destroy what they inherited. It exits with 0 if its handles work throughout. */
#include <pthread.h>
#include <rdmarpc/tirpc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { program = 0x2fff0001 };
enum fate { exits, execs, destroys, fates };

static SVCXPRT* listener;
static CLIENT* client;

static int succeeds(pid_t child) {
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int has_a_child_that(int fate, SVCXPRT* caller) {
  const pid_t child = fork();
  if (child != 0) {
    return succeeds(child);
  }
  alarm(120);
  if (fate == execs) {
    execlp("true", "true", (char*)NULL);
    _exit(1);
  }
  if (fate == destroys && caller != NULL) {
    svc_destroy(caller);
    svc_destroy(listener);
  } else if (fate == destroys) {
    clnt_destroy(client);
    svc_destroy(listener);
  }
  exit(0);
}

static void dispatch(struct svc_req* request, SVCXPRT* transport) {
  int fine = request->rq_proc == fates || has_a_child_that((int)request->rq_proc, transport);
  svc_sendreply(transport, (xdrproc_t)xdr_int, &fine);
}

static void* serve(void* unused) {
  svc_run();
  return unused;
}

static int is_answered(int procedure) {
  const struct timeval timeout = {120, 0};
  int fine = 0;
  return clnt_call(client, procedure, NULL, NULL, (xdrproc_t)xdr_int, &fine, timeout) ==
             RPC_SUCCESS &&
         fine;
}

/* LeakSanitizer cannot stop threads that a fork has lost. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming) */
int __lsan_is_turned_off(void) { return 1; }

int main(int argc, char** argv) {
  const pid_t daemon = argc == 2 ? fork() : -1;
  if (daemon != 0) {
    return succeeds(daemon) ? 0 : 1;
  }
  alarm(120);
  listener = rdmarpc_svc_create(argv[1]);
  pthread_t thread;
  if (listener == NULL || !svc_register(listener, program, 1, dispatch, 0)) {
    return 1;
  }
  char url[256];
  snprintf(url, sizeof url, "%.*s:%u", (int)(strrchr(argv[1], ':') - argv[1]), argv[1],
           listener->xp_port);
  client = rdmarpc_clnt_create(url, program, 1);
  if (client == NULL) {
    return 1;
  }
  /* Before svc_run, which may hold libtirpc's own locks at any time. */
  for (int fate = 0; fate < fates; ++fate) {
    if (!has_a_child_that(fate, NULL)) {
      return 2;
    }
  }
  if (pthread_create(&thread, NULL, serve, NULL) != 0) {
    return 1;
  }
  for (int fate = 0; fate <= fates; ++fate) {
    if (!is_answered(fate)) {
      clnt_perror(client, "forking_server");
      return 3;
    }
  }
  return 0;
}
