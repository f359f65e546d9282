/* Forks before it makes its handles, as a daemon does, and then has children that exit, exec,
 * destroy or use what they inherited, or make handles of their own. It exits with 0 if its handles
 * work throughout, and the children's uses of them fail with a message. */
#include <pthread.h>
#include <rdmarpc/tirpc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { program = 0x2fff0001 };
/* A call of such a procedure has the handler fork, except for the last. */
enum fate { exits, execs, destroys, calls, serves, starts_anew, fates };

static const char* where;
static SVCXPRT* listener;
static CLIENT* client;

static int succeeds(pid_t child) {
  int status = 1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static int blames_fork(void) { return strstr(rdmarpc_last_error(), "fork()") != NULL; }

static enum clnt_stat call(int procedure, int* fine) {
  const struct timeval timeout = {120, 0};
  return clnt_call(client, procedure, NULL, NULL, (xdrproc_t)xdr_int, fine, timeout);
}

static int is_answered(int procedure) {
  int fine = 0;
  return call(procedure, &fine) == RPC_SUCCESS && fine;
}

static void* serve(void* unused) {
  svc_run();
  return unused;
}

static void dispatch(struct svc_req* request, SVCXPRT* transport);

static int make_handles(void) {
  listener = rdmarpc_svc_create(where);
  if (listener == NULL || !svc_register(listener, program, 1, dispatch, 0)) {
    return 0;
  }
  char url[256];
  snprintf(url, sizeof url, "%.*s:%u", (int)(strrchr(where, ':') - where), where,
           listener->xp_port);
  client = rdmarpc_clnt_create(url, program, 1);
  return client != NULL;
}

static int start_serving(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, serve, NULL) == 0;
}

/* `caller` is null outside of a handler. */
static int meets(int fate, SVCXPRT* caller) {
  int fine = 0;
  switch (fate) {
    case execs:
      execlp("true", "true", (char*)NULL);
      return 0;
    case destroys:
      if (caller != NULL) {
        svc_destroy(caller);
      }
      clnt_destroy(client);
      svc_destroy(listener);
      return 1;
    case calls:
      return call(fates, &fine) == RPC_CANTSEND && blames_fork();
    case serves:
      if (caller != NULL) {
        return !svc_sendreply(caller, (xdrproc_t)xdr_int, &fine) && blames_fork();
      }
      svc_run();
      return blames_fork();
    case starts_anew:
      return make_handles() && start_serving() && is_answered(fates);
    default:
      return 1;
  }
}

static int has_a_child_that(int fate, SVCXPRT* caller) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    exit(meets(fate, caller) ? 0 : 1);
  }
  if (!succeeds(child)) {
    fprintf(stderr, "forking_server: child %d failed\n", fate);
    return 0;
  }
  return 1;
}

static void dispatch(struct svc_req* request, SVCXPRT* transport) {
  int fine = request->rq_proc == fates || has_a_child_that((int)request->rq_proc, transport);
  svc_sendreply(transport, (xdrproc_t)xdr_int, &fine);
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
  where = argv[1];
  if (!make_handles()) {
    return 1;
  }
  /* Before svc_run, which may hold libtirpc's own locks at any time. */
  for (int fate = 0; fate < fates; ++fate) {
    if (!has_a_child_that(fate, NULL)) {
      return 2;
    }
  }
  if (!start_serving()) {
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
