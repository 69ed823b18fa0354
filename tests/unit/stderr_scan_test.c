/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/verdict/stderr_scan.h"

#define TRACEBACK "Traceback (most recent call last):\n  File \"t.py\", line 3, in f\n    f()\n"
#define CLOSED "RuntimeError: [pair.cc:598] Connection closed by peer [10.0.0.1]:1\n"
#define HANDLING "\nDuring handling of the above exception, another exception occurred:\n\n"
#define WRAPPED "\nThe above exception was the direct cause of the following exception:\n\n"

/* The words are compared as one line: the kind, a ? if in doubt, and then what was read. */
static void assert_reads(const char *tail, const char *expected)
{
    static const char *const kinds[] = {"none", "error", "victim", "abort"};
    struct stderr_scan scan;
    char code[16] = "";
    char read[512];

    stderr_scan(tail, &scan);
    if (scan.has_code)
        snprintf(code, sizeof code, " %d", scan.code);

    const char *what = scan.kind == STDERR_VICTIM ? scan.label : scan.error;

    snprintf(read, sizeof read, "%s%s%s%s%s", kinds[scan.kind], scan.may_be_victim ? "?" : "", code,
             *what ? " " : "", what);
    assert_string_equal(read, expected);
}

static void assert_file_reads(const char *name, const char *expected)
{
    char path[1024];
    char tail[4096] = "";

    snprintf(path, sizeof path, "%s/unit/stderr/%s.txt", getenv("TESTS_DIR"), name);

    FILE *file = fopen(path, "r");

    assert_non_null(file);
    assert_true(fread(tail, 1, sizeof tail - 1, file) > 0);
    fclose(file);
    assert_reads(tail, expected);
}

static void real_crashes_are_read_rightly(void **state)
{
    (void)state;
    assert_file_reads("mpich-abort", "abort 42");
    assert_file_reads("mpich-bad-rank",
                      "abort 940198406 Abort(940198406) on node 1 (rank 1 in comm 0): Fatal error "
                      "in internal_Send: Invalid rank, error stack:");
    assert_file_reads("mpich-assert", "error m: m.c:9: main: Assertion `x==2' failed.");
    assert_file_reads("mpich-segfault", "none");
    assert_file_reads("gloo-raise", "error ValueError: loss is nan at step 3");
    assert_file_reads("gloo-closed", "victim connection closed");
    assert_file_reads("gloo-timeout", "victim timed out waiting");
    assert_file_reads("store-timeout", "victim timed out waiting");
    assert_file_reads("cpp-throw", "error std::out_of_range: vector::_M_range_check: __n (which "
                                   "is 7) >= this->size() (which is 2)");
}

static void aborts_are_read_with_their_code(void **state)
{
    (void)state;
    assert_reads("application called MPI_Abort(MPI_COMM_WORLD, -1) - process 2", "abort -1");
    assert_reads("MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD\n"
                 "with errorcode 7.\n\nNOTE: more\nslurmstepd: error: *** STEP CANCELLED ***\n",
                 "abort 7");
    assert_reads("MPI_ABORT was invoked on rank 2\n  Proc: [[1,1],2]\n  Errorcode: 9\n", "abort 9");
    assert_reads("Abort(6) on node 1: Fatal error in internal_Send: Invalid rank\n",
                 "abort 6 Abort(6) on node 1: Fatal error in internal_Send: Invalid rank");
    assert_reads(TRACEBACK "KeyError: 1\napplication called MPI_Abort(MPI_COMM_WORLD, 1)\n",
                 "abort 1 KeyError: 1");
    assert_reads(CLOSED "application called MPI_Abort(MPI_COMM_WORLD, 1)\n", "abort? 1");
}

static void victims_of_each_library_are_known(void **state)
{
    (void)state;
    assert_reads("terminate called after throwing an instance of 'c10::DistBackendError'\n"
                 "  what():  [Rank 3] Watchdog caught collective operation timeout: WorkNCCL()\n"
                 "Exception raised from checkTimeout at ProcessGroupNCCL.cpp:632\n"
                 "frame #0: c10::Error::Error() + 0x96\nFatal Python error: Aborted\n",
                 "victim timed out waiting");
    assert_reads("[rank1]: torch.distributed.DistBackendError: NCCL error in: x.cpp:1\n"
                 "[rank1]: ncclRemoteError: A call failed\n[rank1]: Last error:\n",
                 "victim connection closed");
    assert_reads("torch.distributed.DistNetworkError: Failed to recv, got 0 bytes.",
                 "victim connection closed");
    assert_reads("UCX  ERROR send failed: Connection reset by remote peer\n",
                 "victim connection closed");
    assert_reads("An MPI communication peer process has unexpectedly disconnected.  This\n"
                 "usually\nindicates\na failure\nin the peer\n-----\n",
                 "victim connection closed");
    assert_reads("Fatal error in PMPI_Bcast: Other MPI error, error stack:\n"
                 "MPIR_Bcast(1)...: read from socket failed - Connection reset by peer\n",
                 "victim connection closed");
}

static void exceptions_are_found_behind_labels_and_noise(void **state)
{
    (void)state;
    assert_reads("[rank5]: Traceback (most recent call last):\n[rank5]:   File \"t.py\"\n"
                 "[rank5]: train.Diverged: step 4\n[rank5]:[W1 x.cpp:1] Warning: not destroyed\n"
                 "wandb: syncing\nwandb: ERROR: offline\nwandb: done\n",
                 "error train.Diverged: step 4");
    assert_reads("ine 3\n  File \"t.py\", line 3, in f\nStopIteration", "error StopIteration");
    assert_reads("KeyError: 1\nException ignored in: <f>\n" TRACEBACK "OSError: closed\n",
                 "error KeyError: 1");
    assert_reads("KeyError: 1\n[rank0]:[W6 TCPStore.cpp:125] failed to recv, got 0 bytes\n",
                 "error KeyError: 1");
    assert_reads("Traceback (most recent call last):\n    note(\"Broken pipe\")\nKeyError: 1\n",
                 "error KeyError: 1");
}

static void an_own_error_after_a_victims_line_is_not_swallowed(void **state)
{
    (void)state;
    assert_reads("Connection reset by peer, retrying\n" TRACEBACK "KeyError: 1\n",
                 "error? KeyError: 1");
    assert_reads(CLOSED "KeyError: 1\n", "error? KeyError: 1");
    assert_reads("Connection reset by peer\nfatal: no input\n", "error? fatal: no input");
    assert_reads("Connection reset by peer\nstep 1\nstep 2\nstep 3\n", "none?");
}

static void a_chain_of_exceptions_is_judged_by_its_root(void **state)
{
    (void)state;
    assert_reads("KeyError: 1\n" HANDLING TRACEBACK CLOSED, "error? KeyError: 1");
    assert_reads(CLOSED WRAPPED TRACEBACK "StepError: 4\n", "victim connection closed");
    assert_reads("KeyError: 1\n" WRAPPED TRACEBACK "StepError: 4\n", "error StepError: 4");
}

static void an_unknown_network_error_is_in_doubt(void **state)
{
    (void)state;
    assert_reads("zmq.ZMQError: Socket is gone\n", "error? zmq.ZMQError: Socket is gone");
}

static void ordinary_output_says_nothing(void **state)
{
    (void)state;
    char tail[1024] = "KeyError: 1\n";

    assert_reads(NULL, "none");
    assert_reads("[2026-01-02T03:04:05.678] error: *** STEP 7.0 ON n1 CANCELLED ***\n", "none");
    assert_reads("[2026-01-02T03:04:05.678] error: *** JOB 7 ON n1 CANCELLED ***\n", "none");
    assert_reads("t.py:3: UserWarning: slow\nError\nloss: 0.3\n", "none");
    assert_reads(TRACEBACK "KeyboardInterrupt\n", "none");
    for (int i = 0; i < 50; i++)
        snprintf(tail + strlen(tail), sizeof tail - strlen(tail), "step %d\n", i);
    assert_reads(tail, "none");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_crashes_are_read_rightly),
        cmocka_unit_test(aborts_are_read_with_their_code),
        cmocka_unit_test(victims_of_each_library_are_known),
        cmocka_unit_test(exceptions_are_found_behind_labels_and_noise),
        cmocka_unit_test(an_own_error_after_a_victims_line_is_not_swallowed),
        cmocka_unit_test(a_chain_of_exceptions_is_judged_by_its_root),
        cmocka_unit_test(an_unknown_network_error_is_in_doubt),
        cmocka_unit_test(ordinary_output_says_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
