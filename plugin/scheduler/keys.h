/* SPDX-License-Identifier: GPL-2.0-or-later */
#pragma once

/* The lines that the plugins add to `scontrol show config`. Each says "yes" or "no". */
#define KEY_BUNDLES "MeshBundles"
#define KEY_RECLAIM "MeshReclaim"
