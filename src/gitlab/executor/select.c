#include "gitlab/executor/select.h"

#include <fcntl.h>
#include <string.h>

#include "gitlab/common/glob.h"
#include "gitlab/common/variables.h"
#include "gitlab/executor/tree.h"

struct pattern {
    char *text;
    struct globs globs;
    bool matched;
};

struct search {
    struct job *job;
    struct pattern *patterns;
    size_t n_patterns;
    struct globs excluded;
    struct strv *out;
};

/* Returns 1, or 0 for a pattern that can name no file of the project. */
static int compile(struct job *job, const char *text, struct globs *out, struct error *err)
{
    size_t length = strlen(job->directory);
    bool absolute =
        strncmp(text, job->directory, length) == 0 && (!text[length] || text[length] == '/');
    AUTO_FREE char *relative = xasprintf("./%s/x", absolute ? text + length : text);
    bool inside = *text && (absolute || *text != '/') && path_stays_inside(relative);
    if (inside && globs_add(out, absolute ? text + length : text, err) == 0)
        return 1;
    if (*text)
        trace_say(&job->trace, TONE_WARNING, "%.200s is left out: %s", text,
                  inside ? err->text : "it is outside the project's folder");
    return inside ? error_result(err) : 0;
}

static enum glob_fit fit_patterns(const struct search *search, const char *path, bool taken)
{
    enum glob_fit best = GLOB_NO;
    for (struct pattern *it = search->patterns; it != search->patterns + search->n_patterns; it++) {
        enum glob_fit fit = taken && it->matched ? GLOB_NO : globs_fit(&it->globs, path);
        it->matched |= fit == GLOB_YES;
        best = fit > best ? fit : best;
    }
    return best;
}

/* `taken` says that a folder above has matched; `untracked`, that such files are wanted here. */
static void walk(const struct search *search, int folder, const char *prefix, bool taken,
                 bool untracked, int depth)
{
    AUTO_STRV struct strv names = { 0 };
    tree_list(folder, &names);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = xasprintf("%s%s", prefix, names.items[i]);
        enum glob_fit fit = fit_patterns(search, path, taken);
        bool take = taken || fit == GLOB_YES;
        bool is_new = untracked && strcmp(names.items[i], ".git") != 0 &&
                      !paths_have(&search->job->tracked, path);
        struct stat info;
        if ((!take && !fit && !is_new) ||
            fstatat(folder, names.items[i], &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool is_folder = S_ISDIR(info.st_mode),
             is_file = S_ISREG(info.st_mode) || S_ISLNK(info.st_mode);
        if ((is_folder ? take : is_file && (take || is_new)) &&
            globs_fit(&search->excluded, path) != GLOB_YES)
            strv_add(search->out, path);
        if (!is_folder)
            continue;
        AUTO_CLOSE int below = depth < TREE_DEPTH_MAX ? tree_open(folder, names.items[i]) : -1;
        AUTO_FREE char *deeper = xasprintf("%s/", path);
        if (below < 0)
            trace_say(&search->job->trace, TONE_WARNING,
                      "%.200s is left out: it cannot be read, or is too deep", deeper);
        else
            walk(search, below, deeper, take, is_new, depth + 1);
    }
}

static void search_free(struct search *search)
{
    for (size_t i = 0; i < search->n_patterns; i++) {
        free(search->patterns[i].text);
        globs_free(&search->patterns[i].globs);
    }
    free(search->patterns);
    globs_free(&search->excluded);
}

int select_files(struct job *job, const json_t *entry, struct strv *out, struct error *err)
{
    AUTO(search_free) struct search search = { job, .out = out };
    size_t i;
    const json_t *item;
    json_array_foreach(json_object_get(entry, "paths"), i, item) {
        struct pattern pattern = { 0 };
        if (variables_expand_path(job->variables, json_string_value(item), &pattern.text, err) < 0)
            return error_result(err);
        /* One that is left out has been spoken of. */
        pattern.matched = compile(job, pattern.text, &pattern.globs, err) <= 0;
        APPEND(search.patterns, search.n_patterns) = pattern;
    }
    json_array_foreach(json_object_get(entry, "exclude"), i, item) {
        AUTO_FREE char *text = NULL;
        /* To go on without one would send the files that it is to keep back. */
        if (variables_expand_path(job->variables, json_string_value(item), &text, err) < 0 ||
            compile(job, text, &search.excluded, err) < 0)
            return error_prefix(err, "exclude");
    }
    walk(&search, AT_FDCWD, "", fit_patterns(&search, "", false) == GLOB_YES,
         json_get_bool(entry, "untracked"), 0);
    for (struct pattern *it = search.patterns; it != search.patterns + search.n_patterns; it++)
        if (!it->matched)
            trace_say(&job->trace, TONE_WARNING, "%.200s matches no file", it->text);
    return 0;
}
