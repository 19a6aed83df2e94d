/* Pictures of a micro-batch, for looking at what a model is fed. */
#ifndef CORE_DATA_PICTURES_H
#define CORE_DATA_PICTURES_H

#include "data/batch.h"
#include "plugins/host.h"

/* Writes STEM-<field>.png for each field of RGB bytes, a row for each sample and a column for each
 * frame, and for each field of spectra or signals, as heat maps; and STEM-<field>.txt for each
 * field of text, a line for each sample. */
ThStatus pictures_write(Host *host, const Batch *batch, const char *stem, ThError *error);

#endif
