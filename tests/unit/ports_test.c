/* SPDX-License-Identifier: MIT */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/wire/ports.h"

static void a_controller_skips_the_ports_of_enroot_and_jax(void **state)
{
    const struct port_range range = {61000, 61999};

    for (uint32_t job = 1; job < 100000; job++) {
        unsigned probe = 0;

        for (uint16_t port; (port = ports_controller(range, job, probe)); probe++) {
            assert_in_range(port, range.low, range.high);
            assert_int_not_equal(port, 61000 + job % 4536);
            assert_int_not_equal(port, 61440 + job % 4096);
        }
        assert_in_range(probe, 30, 32);
    }
}

static void each_port_of_a_small_range_is_probed_once(void **state)
{
    const uint16_t expected[] = {2002, 2000, 2001, 0};

    for (unsigned probe = 0; probe < 4; probe++)
        assert_int_equal(ports_controller((struct port_range){2000, 2002}, 5, probe),
                         expected[probe]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_controller_skips_the_ports_of_enroot_and_jax),
        cmocka_unit_test(each_port_of_a_small_range_is_probed_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
