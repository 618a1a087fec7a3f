#include "host/probe/findings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/os/file.h"
#include "base/text/units.h"

/* Cards that fail alike share one, so that a full machine does not say the same eight times. */
struct problem {
    char *text;
    struct strbuf indexes; /* "1, 3" */
    int n_cards;
};

/* Takes over `record`. */
static void send_record(int fd, json_t *record)
{
    AUTO_STRBUF struct strbuf line = { 0 };
    json_write(&line, record, 0);
    json_decref(record);
    strbuf_puts(&line, "\n");
    fd_write_all(fd, line.data, line.length);
}

void findings_send_host(int fd, const struct hardware *host)
{
    json_t *cpus = json_array();
    for (size_t i = 0; i < host->n_cpus; i++) {
        const struct cpu *cpu = &host->cpus[i];
        json_array_append_new(cpus, json_pack("[iii]", cpu->id, cpu->core, cpu->numa));
    }
    send_record(fd, json_pack("{s{so sI sI}}", "host", "cpus", cpus, "cpu_milli",
                              (json_int_t)host->cpu_milli, "mem", (json_int_t)host->mem));
}

void findings_send_step(int fd, const char *fmt, ...)
{
    va_list args;
    va_start(args, fmt);
    send_record(fd, json_pack("{so}", "step", json_vsprintf(fmt, args)));
    va_end(args);
}

void findings_send_reading(int fd, int index)
{
    findings_send_step(fd, "reading GPU %d", index);
    send_record(fd, json_pack("{si}", "reading", index));
}

void findings_send_lost(int fd, int index)
{
    send_record(fd, json_pack("{si}", "lost", index));
}

void findings_send_card(int fd, const struct card *card)
{
    send_record(fd, json_pack("{so}", "card", card_to_json(card)));
}

void findings_send_distances(int fd, int index, const int *distances, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(list, json_integer(distances[i]));
    send_record(fd, json_pack("{so si}", "distances", list, "index", index));
}

void findings_send_card_problem(int fd, int index, const char *text)
{
    send_record(fd, json_pack("{so si}", "problem", json_from_text(text), "index", index));
}

void findings_send_problem(int fd, const char *text)
{
    send_record(fd, json_pack("{so}", "problem", json_from_text(text)));
}

void findings_send_done(int fd)
{
    send_record(fd, json_pack("{sb}", "done", true));
}

static struct problem *find_or_add_problem(struct findings *findings, const char *text)
{
    for (size_t i = 0; i < findings->n_problems; i++)
        if (strcmp(findings->problems[i].text, text) == 0)
            return &findings->problems[i];
    APPEND(findings->problems, findings->n_problems) = (struct problem){ .text = xstrdup(text) };
    return &findings->problems[findings->n_problems - 1];
}

void findings_add_problem(struct findings *findings, const char *text)
{
    find_or_add_problem(findings, text);
}

static void read_problem(struct findings *findings, const json_t *record)
{
    AUTO_FREE char *text = json_get_text(record, "problem");
    if (!text)
        return;
    struct problem *problem = find_or_add_problem(findings, text);
    int64_t index = json_get_figure(record, "index");
    if (index < 0)
        return;
    strbuf_separate(&problem->indexes, ", ");
    strbuf_printf(&problem->indexes, "%d", (int)index);
    problem->n_cards++;
}

static void read_host(struct hardware *hardware, const json_t *host)
{
    JSON_FOREACH(row, json_object_get(host, "cpus")) {
        struct cpu cpu;
        if (json_unpack(row, "[iii]", &cpu.id, &cpu.core, &cpu.numa) == 0)
            APPEND(hardware->cpus, hardware->n_cpus) = cpu;
    }
    hardware->cpu_milli = json_get_int(host, "cpu_milli");
    hardware->mem = json_get_int(host, "mem");
}

static void read_distances(struct hardware *hardware, const json_t *record)
{
    for (struct card *card = hardware->cards; card != hardware->cards + hardware->n_cards; card++)
        if (card->index == json_get_int(record, "index"))
            JSON_FOREACH(distance, json_object_get(record, "distances"))
                APPEND(card->distances, card->n_distances) = (int)json_integer_value(distance);
}

static void read_record(struct findings *findings, const json_t *record)
{
    struct hardware *hardware = &findings->hardware;
    const json_t *value;
    if ((value = json_object_get(record, "host"))) {
        read_host(hardware, value);
    } else if ((value = json_object_get(record, "card"))) {
        card_from_json(value, &APPEND(hardware->cards, hardware->n_cards));
    } else if ((value = json_object_get(record, "step"))) {
        free(findings->step);
        findings->step = json_to_text(value);
        findings->on_card = false;
    } else if ((value = json_object_get(record, "reading"))) {
        findings->on_card = true;
        findings->index = (int)json_integer_value(value);
    } else if ((value = json_object_get(record, "lost"))) {
        APPEND(hardware->lost, hardware->n_lost) = (int)json_integer_value(value);
    } else if (json_object_get(record, "distances")) {
        read_distances(hardware, record);
    } else if (json_object_get(record, "problem")) {
        read_problem(findings, record);
    } else if (json_get_bool(record, "done")) {
        findings->done = true;
    }
}

void findings_read(struct findings *findings, struct strbuf *input)
{
    for (const char *end; (end = memchr(strbuf_text(input), '\n', input->length));) {
        size_t length = (size_t)(end - input->data);
        AUTO_JSON json_t *record = json_loadb(input->data, length, 0, NULL);
        read_record(findings, record);
        strbuf_consume(input, length + 1);
    }
}

static char *describe_problems(const struct findings *findings)
{
    struct strbuf text = { 0 };
    for (size_t i = 0; i < findings->n_problems; i++) {
        const struct problem *problem = &findings->problems[i];
        strbuf_separate(&text, ". Also, ");
        if (problem->n_cards)
            strbuf_printf(&text, "GPU%s %s left out: ", plural(problem->n_cards),
                          strbuf_text(&problem->indexes));
        strbuf_puts(&text, problem->text);
    }
    return strbuf_take(&text);
}

struct hardware findings_take_hardware(struct findings *findings)
{
    struct hardware hardware = findings->hardware;
    findings->hardware = (struct hardware){ 0 };
    hardware.gpu_problem = findings->n_problems ? describe_problems(findings) : NULL;
    return hardware;
}

void findings_free(struct findings *findings)
{
    for (size_t i = 0; i < findings->n_problems; i++) {
        free(findings->problems[i].text);
        strbuf_free(&findings->problems[i].indexes);
    }
    free(findings->problems);
    free(findings->step);
    hardware_free(&findings->hardware);
    *findings = (struct findings){ 0 };
}
