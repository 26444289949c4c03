// The page's files, which embed.cmake turns into these.
#pragma once

enum { SHA256_SIZE = 32 };

typedef struct Asset {
    const unsigned char *text; // NUL-terminated
    unsigned char sha256[SHA256_SIZE];
} Asset;

extern const Asset PAGE_TEMPLATE, PAGE_STYLE, PAGE_SCRIPT;
