/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

#include "plugin/cli/display.h"

#define report_time display_time
