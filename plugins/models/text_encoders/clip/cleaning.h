/* What CLIP's tokenizer does to text before it looks for words. */
#ifndef TEXT_ENCODERS_CLEANING_H
#define TEXT_ENCODERS_CLEANING_H

#include "../unicode.h"

/* Adds the text in the form NFC and in lower case. With `fixes`, it follows Transformers 4 with the
 * Python package ftfy, but leaves text in a wrong encoding and rare HTML entities as they are. */
void clean_text(Span text, bool fixes, Text *clean);

#endif
