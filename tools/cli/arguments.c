/* Parses a subcommand's arguments from its table of flags. getopt_long would accept abbreviations,
 * which every new flag could then break. */
#include "tools/cli/command.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const flag help_flag = {"--help", 'h', NULL, "show this help"};
const flag json_flag = {"--json", 0, NULL, "report in JSON"};

void refuse_flag(invocation *call, const char *argument, const flag *const *flags)
{
    misspelling word = {arena_format(&call->memory, "%.*s", (int)strcspn(argument, "="), argument)};
    for (; *flags; flags++)
        misspelling_compare(&word, (*flags)->name);
    fail_usage(call, "unknown flag %s", misspelt(call, &word));
}

/* `*attached` gets the value in "--name=value" or "-nvalue", or NULL. */
static const flag *find_flag(invocation *call, const char *argument, const char **attached)
{
    bool is_long = argument[1] == '-';
    size_t length = is_long ? strcspn(argument, "=") : 2;
    *attached = argument[length] ? argument + length + is_long : NULL;
    for (const flag *const *known = call->subcommand->flags; *known; known++) {
        const char *name = (*known)->name;
        if (is_long ? strncmp(argument, name, length) == 0 && !name[length]
                    : argument[1] == (*known)->letter)
            return *known;
    }
    refuse_flag(call, argument, call->subcommand->flags);
}

/* Returns how many further arguments the flag took. */
static int parse_flag(invocation *call, char *const *arguments)
{
    const char *attached;
    const flag *found = find_flag(call, arguments[0], &attached);
    if (!found->value && attached)
        fail_usage(call, "%s takes no value", found->name);
    bool takes_next = found->value && !attached;
    const char *value = takes_next ? arguments[1] : attached ? attached : "";
    if (found->value && (!value || !value[0]))
        fail_usage(call, "%s needs a value: %s", found->name, found->value);
    ARRAY_PUSH(&call->memory, call->flags, (flag_use){found, value});
    return takes_next;
}

void parse_arguments(invocation *call, char *const *arguments)
{
    bool flags_ended = false;
    for (; *arguments; arguments++) {
        const char *argument = *arguments;
        if (!flags_ended && strcmp(argument, "--") == 0)
            flags_ended = true;
        else if (!flags_ended && argument[0] == '-' && argument[1])
            arguments += parse_flag(call, arguments);
        else if (call->operand || !call->subcommand->operand[0])
            fail_usage(call, "unexpected argument %s", quoted(&call->memory, argument));
        else
            call->operand = argument;
    }
    char start = call->subcommand->operand[0];
    if (!call->operand && start && start != '[' && !flag_value(call, &help_flag))
        fail_usage(call, "%s needs a %s", call->subcommand->name, call->subcommand->operand);
}

strings flag_values(invocation *call, const flag *wanted)
{
    strings values = {0};
    for (size_t i = 0; i < call->flags.count; i++) {
        if (call->flags.at[i].flag == wanted)
            ARRAY_PUSH(&call->memory, values, call->flags.at[i].value);
    }
    return values;
}

const char *flag_value(invocation *call, const flag *wanted)
{
    strings values = flag_values(call, wanted);
    return values.count ? values.at[values.count - 1] : NULL;
}

int64_t parse_integer(invocation *call, const flag *owner, const char *digits, int64_t least,
                      int64_t most)
{
    char *end;
    errno = 0;
    int64_t number = strtoll(digits, &end, 10);
    if (end == digits || *end || errno || number < least || number > most)
        fail_usage(call, "%s needs an integer from %" PRId64 " to %" PRId64 ", not %s", owner->name,
                   least, most, quoted(&call->memory, digits));
    return number;
}

int64_t flag_integer(invocation *call, const flag *wanted, int64_t least, int64_t most,
                     int64_t fallback)
{
    const char *value = flag_value(call, wanted);
    return value ? parse_integer(call, wanted, value, least, most) : fallback;
}

double flag_real(invocation *call, const flag *wanted, double fallback)
{
    const char *value = flag_value(call, wanted);
    if (!value)
        return fallback;
    char *end;
    double number = strtod(value, &end);
    if (*end || !isfinite(number) || number < 0)
        fail_usage(call, "%s needs a number that is not negative, not %s", wanted->name,
                   quoted(&call->memory, value));
    return number;
}

/* The bytes in a unit such as "M", "MB" or "MiB", which are all alike; 0 for any other word. */
static double unit_size(const char *unit)
{
    static const char prefixes[] = "KMGT";
    const char *prefix = unit[0] ? strchr(prefixes, toupper((unsigned char)unit[0])) : NULL;
    const char *rest = unit + (prefix != NULL);
    if (rest[0] && strcasecmp(rest, "B") != 0 && !(prefix && strcasecmp(rest, "iB") == 0))
        return 0;
    return prefix ? pow(1024, (double)(prefix - prefixes + 1)) : 1;
}

size_t flag_bytes(invocation *call, const flag *wanted)
{
    const char *value = flag_value(call, wanted);
    if (!value)
        return 0;
    char *unit;
    double number = strtod(value, &unit);
    double bytes = number * unit_size(unit);
    if (!(bytes >= 1 && bytes < (double)(SIZE_MAX / 2)))
        fail_usage(call, "%s needs a size such as 4096, 512M or 1.5G, not %s", wanted->name,
                   quoted(&call->memory, value));
    return (size_t)bytes;
}

int flag_choice(invocation *call, const flag *wanted)
{
    misspelling word = {flag_value(call, wanted)};
    if (!word.typed)
        return -1;
    const char *list = "";
    for (int i = 0; wanted->choices[i]; i++) {
        if (strcmp(word.typed, wanted->choices[i]) == 0)
            return i;
        misspelling_compare(&word, wanted->choices[i]);
        const char *separator = !i ? "" : wanted->choices[i + 1] ? ", " : " or ";
        list = arena_format(&call->memory, "%s%s%s", list, separator, wanted->choices[i]);
    }
    fail_usage(call, "%s takes %s, not %s", wanted->name, list, misspelt(call, &word));
}

const char *split_assignment(invocation *call, const flag *owner, const char *value,
                             const char **name)
{
    const char *sign = strrchr(value, '=');
    if (!sign)
        fail_usage(call, "%s needs %s, not %s", owner->name, owner->value,
                   quoted(&call->memory, value));
    *name = arena_format(&call->memory, "%.*s", (int)(sign - value), value);
    return sign + 1;
}
