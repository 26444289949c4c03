#include "ir/base/json.h"
#include "ir/base/map.h"
#include "tests/unit/suites.h"

#include <math.h>

START_TEST(map_keeps_every_key_as_it_grows)
{
    Arena arena = {0};
    Map map = {0};
    for (int i = 0; i < 5000; i++) {
        const char *key = arena_format(&arena, "key%d", i);
        ck_assert_ptr_null(map_put(&arena, &map, key, key));
    }
    for (int i = 0; i < 5000; i++) {
        const char *key = arena_format(&arena, "key%d", i);
        ck_assert(same(map_get(&map, key), key));
        ck_assert(same(map.items[i].key, key));
    }
    ck_assert_uint_eq(map.count, 5000);
    ck_assert_ptr_null(map_get(&map, "key5000"));
    arena_free(&arena);
}
END_TEST

START_TEST(claimed_names_never_collide)
{
    Arena arena = {0};
    Map taken = {0};
    const char *wanted[] = {"a", "a_1", "a", "a", "a_1"},
               *given[] = {"a", "a_1", "a_2", "a_3", "a_1_1"};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        ck_assert_str_eq(map_claim_name(&arena, &taken, wanted[i]), given[i]);
    arena_free(&arena);
}
END_TEST

START_TEST(only_a_whole_word_is_found_in_a_list)
{
    const char *words = "add_ addadd radd add mul";
    ck_assert_int_eq(word_index(words, "add_"), 0);
    ck_assert_int_eq(word_index(words, "add"), 3);
    ck_assert_int_eq(word_index(words, "mul"), 4);
    const char *absent[] = {"", " ", "dd", "mu", "add mul"};
    for (size_t i = 0; i < COUNT_OF(absent); i++)
        ck_assert_int_eq(word_index(words, absent[i]), -1);
}
END_TEST

START_TEST(formatted_text_is_whole_at_any_length)
{
    Arena arena = {0};
    for (int width = 1; width < 600; width++) {
        Text text = {0};
        text_format(&text, "%*d", width, 7);
        ck_assert(text.length == (size_t)width && ends_with(text.chars, "7"));
        ck_assert(same(arena_format(&arena, "%*d", width, 7), text.chars));
        text_free(&text);
    }
    arena_free(&arena);
}
END_TEST

START_TEST(text_escapes_what_could_drive_a_terminal)
{
    Text text = {0};
    text_add_printable(&text, "\033[2J\n\xc3\xa9\xff\xc2\x9b");
    ck_assert_str_eq(text.chars, "\\x1b[2J\\x0a\xc3\xa9\\xff\\xc2\\x9b");
    text_free(&text);
    text_add_count(&text, INT64_MIN);
    ck_assert_str_eq(text.chars, "-9,223,372,036,854,775,808");
    text_free(&text);
}
END_TEST

START_TEST(json_reads_what_python_writes)
{
    Arena arena = {0};
    Error error = {0};
    const cJSON *root = json_parse(
        &arena,
        bytes_of_string("\xEF\xBB\xBF{\"end\": 9223372036854775807,\r\n\"low\": -Infinity, "
                        "\"odd\": NaN, \"word\": \"NaN \\\" NaN\", \"half\": 0.5}"),
        &error);
    int64_t end = 0;
    double low = 0, odd = 0;
    ck_assert(json_int(json_get(root, "end"), &end) && end == INT64_MAX);
    ck_assert(json_double(json_get(root, "low"), &low) && low == -INFINITY);
    ck_assert(json_double(json_get(root, "odd"), &odd) && isnan(odd));
    ck_assert(same(json_string(root, "word"), "NaN \" NaN"));
    ck_assert(!json_int(json_get(root, "half"), &end));
    arena_free(&arena);
}
END_TEST

START_TEST(json_refuses_what_it_would_misread)
{
    const char *documents[] = {"", "{\"a\": \"b\\u0000c\"}", "{} {}", "{\"a\": [1, 2"};
    for (size_t i = 0; i < COUNT_OF(documents); i++) {
        Arena arena = {0};
        Error error = {0};
        ck_assert_ptr_null(json_parse(&arena, bytes_of_string(documents[i]), &error));
        ck_assert(error.failed);
        arena_free(&arena);
    }
}
END_TEST

START_TEST(json_is_written_strictly)
{
    Arena arena = {0};
    cJSON *root = json_new_document(&arena);
    json_add_double(root, "a", -INFINITY);
    json_add_int(root, "b", INT64_MAX);
    json_add_string(root, "c", "\xff");
    Text text = {0};
    json_print(&text, root, false);
    ck_assert_str_eq(text.chars,
                     "{\"a\":\"-inf\",\"b\":9223372036854775807,\"c\":\"\xEF\xBF\xBD\"}");
    text_free(&text);
    arena_free(&arena);
}
END_TEST

void add_base_tests(TCase *tests)
{
    tcase_add_test(tests, map_keeps_every_key_as_it_grows);
    tcase_add_test(tests, claimed_names_never_collide);
    tcase_add_test(tests, only_a_whole_word_is_found_in_a_list);
    tcase_add_test(tests, formatted_text_is_whole_at_any_length);
    tcase_add_test(tests, text_escapes_what_could_drive_a_terminal);
    tcase_add_test(tests, json_reads_what_python_writes);
    tcase_add_test(tests, json_refuses_what_it_would_misread);
    tcase_add_test(tests, json_is_written_strictly);
}
