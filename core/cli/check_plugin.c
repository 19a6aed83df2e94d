#include "check/check.h"
#include "cli/command.h"
#include "ranks/tether.h"

static ThStatus run(Host *host, const Arguments *arguments, ThError *error) {
    if (arguments->inputs.count != 1)
        return th_refuse(error, "check-plugin needs one plugin, as in `trainhost check-plugin "
                                "build/my_net.so`");
    /* First, so that it wins over any other of its name. */
    TH_TRY(host_add_plugin(host, arguments->inputs.items[0], error));
    TH_TRY(command_configure(host, arguments, error));
    if (tether_is_tied())
        return check_communicator_as_rank(host, error);
    return check_plugin(host, host->registry.plugins.items[0], arguments->words, error);
}

const Command check_plugin_command = {
    .name = "check-plugin",
    .summary = "Tests a plugin against the rules of its kind",
    .inputs = "FILE.so",
    .example = "check-plugin build/my_net.so --config run.json",
    .uses_config = true,
    .configures_itself = true,
    .run = run,
};
