/* Parameter groups: the rules in "optimizer.groups", applied to a model's parameters by name, and
 * "optimizer.layer_decay". */
#ifndef CORE_TRAIN_GROUPS_H
#define CORE_TRAIN_GROUPS_H

#include "runtime/variables.h"

typedef struct GroupMember {
    Variable *parameter;
    double weight_decay; /* NaN follows the optimizer and its schedule */
} GroupMember;

/* The parameters that train at one rate. */
typedef struct Group {
    double lr_scale;
    LIST(GroupMember) members;
} Group;

typedef LIST(Group) Groups;

/* Of an item of optimizer.groups, and of the section "optimizer" itself. */
extern const ThOptionTable group_options, layer_options;

/* Freezes the parameters that the rules say, and sorts the others. Call groups_free whatever the
 * result. */
ThStatus groups_make(Groups *groups, Host *host, const Store *model, ThError *error);
void groups_free(Groups *groups);

#endif
