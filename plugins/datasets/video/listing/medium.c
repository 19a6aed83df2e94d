#include "medium.h"

#include <fnmatch.h>

#include <trainhost/text.h>

bool is_idx_name(const char *path) {
    return fnmatch("*idx[34][-._]ubyte?(.gz)", th_file_name(path), FNM_CASEFOLD | FNM_EXTMATCH) ==
           0;
}

bool medium_is_one_file(const Medium *medium, const char *path) {
    return th_has_ending(medium->endings, path) ||
           (!th_is_tar_name(path) && !is_idx_name(path) && th_is_binary(path));
}

ThSuitability medium_suits(const Medium *medium, const char *path) {
    return medium->takes_idx && is_idx_name(path) ? TH_IS_MINE
                                                  : th_suits_by_endings(medium->endings, path);
}
