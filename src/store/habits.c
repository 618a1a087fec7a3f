/* What commands have used before. */
#include <inttypes.h>

#include "base/json/json.h"
#include "store/sql.h"

static uint64_t add_word(uint64_t hash, const char *word)
{
    return hash_more(hash_more(hash, word), "\n\xFF");
}

static uint64_t add_words(uint64_t hash, const struct strv *words)
{
    for (size_t i = 0; i < words->count; i++)
        hash = add_word(hash, words->items[i]);
    return hash;
}

/* The tasks of a sweep are one command, and so are the lines of one list of commands. */
struct habit_keys habit_keys_of(const struct spec *spec, int64_t uid)
{
    AUTO_FREE char *owner = xasprintf("%" PRId64, uid);
    AUTO_FREE char *usual_name = spec_default_name(&spec->command);
    const struct strv *command = &spec->command;
    uint64_t start =
        add_word(add_word(HASH_START, owner), spec->parts.count ? spec->parts.items->image : "");
    uint64_t of_command = add_words(add_word(start, spec->cwd), command);
    bool is_line = command->count == 3 && strcmp(command->items[1], "-c") == 0;
    if (is_line && strcmp(command->items[2], "{}") == 0)
        of_command = add_words(of_command, &spec->tasks.items);
    /* A line of shell is named after its first word, which says little. */
    bool named = strcmp(spec->name, usual_name) != 0 && !is_line;
    uint64_t of_name =
        add_word(add_word(add_word(start, ""), spec->needs.project ?: ""), spec->name);
    return (struct habit_keys){ (int64_t)of_command, named ? (int64_t)of_name : 0 };
}

/* The runs of a sweep that is typed as a loop differ in a seed or a rate. */
static char *without_digits(const char *text)
{
    char *kept = xstrdup(text), *end = kept;
    for (; *text; text++)
        if (*text < '0' || *text > '9')
            *end++ = *text;
    *end = '\0';
    return kept;
}

int64_t store_likeness(const struct spec *spec, int64_t uid)
{
    if (spec->gitlab) /* all have the same command */
        return 0;
    AUTO_STRV struct strv command = { 0 };
    for (size_t i = 0; i < spec->command.count; i++)
        strv_add_owned(&command, without_digits(spec->command.items[i]));
    AUTO_FREE char *cwd = without_digits(spec->cwd);
    struct spec alike = *spec;
    alike.command = command;
    alike.cwd = cwd;
    return habit_keys_of(&alike, uid).of_command;
}

int64_t store_expected_memory(struct store *store, int64_t likeness)
{
    return sql_integer(
        store,
        sql_query(store, "SELECT bytes FROM expected_memory WHERE likeness = ?", "i", likeness));
}

void habits_note_memory(struct store *store, int64_t likeness, const struct outcome *outcome)
{
    int64_t old = store_expected_memory(store, likeness), new = advice_expected_mem(old, outcome);
    if (likeness && new != old)
        sql_write(store,
                  sql_query(store, "REPLACE INTO expected_memory (likeness, bytes) VALUES (?, ?)",
                            "ii", likeness, new));
}

static struct habit load(struct store *store, int64_t key)
{
    AUTO_SQL sqlite3_stmt *row =
        sql_query(store, "SELECT runs FROM habits WHERE key = ?", "i", key);
    AUTO_JSON json_t *runs = key && sql_row(store, row) ? sql_json(row, 0) : NULL;
    return habit_from_json(runs);
}

struct habit store_load_habit(struct store *store, const struct spec *spec, int64_t uid)
{
    struct habit_keys keys = habit_keys_of(spec, uid);
    struct habit habit = load(store, keys.of_command);
    return habit.count ? habit : load(store, keys.of_name);
}

static void add_run(struct store *store, int64_t key, struct past_run run)
{
    struct habit habit = load(store, key);
    habit_add(&habit, run);
    AUTO_JSON json_t *runs = habit_to_json(&habit);
    AUTO_STRBUF struct strbuf text = { 0 };
    json_write_compact(&text, runs);
    sql_write(store, sql_query(store, "REPLACE INTO habits (key, runs) VALUES (?, ?)", "it", key,
                               text.data));
}

void habits_note_run(struct store *store, int64_t submission, struct past_run run)
{
    AUTO_SQL sqlite3_stmt *row = sql_query(
        store, "SELECT command_habit, name_habit FROM specs WHERE id = ?", "i", submission);
    for (int column = sql_row(store, row) ? 1 : -1; column >= 0; column--)
        if (sqlite3_column_int64(row, column))
            add_run(store, sqlite3_column_int64(row, column), run);
}
