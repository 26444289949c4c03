// A stack machine for those opcodes of pickle that tensors and containers need, and no others.
// Nothing is imported or called. Each use of the stack and the memo is checked, and the number of
// instructions has a limit, so any file ends in a result or an error.
#include "ir/tensorio/pickle.h"

#include "ir/tensorio/format.h"

enum { MAX_INSTRUCTIONS = 10 * 1000 * 1000, MAX_GLOBAL_PART = 200 };

static const char DICTS[] = "collections.OrderedDict collections.defaultdict";

// Named as in Python's pickle module.
typedef enum Opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINPERSID = 'Q',
    REDUCE = 'R',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    BUILD = 'b',
    GLOBAL = 'c',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    NEWOBJ,
    TUPLE1 = 0x85,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    SHORT_BINUNICODE = 0x8C,
    EMPTY_SET = 0x8F,
    ADDITEMS,
    FROZENSET,
    STACK_GLOBAL = 0x93,
    MEMOIZE,
    FRAME
} Opcode;

typedef struct Machine {
    Arena *arena;
    Bytes rest;
    bool (*is_known)(const char *global);
    Error *error;
    VEC(Pickled *) stack, memo;
    VEC(size_t) marks;
} Machine;

static void require(Machine *m, bool condition)
{
    if (!condition)
        error_set(m->error, "its pickle is malformed");
}

static uint64_t take(Machine *m, size_t size)
{
    return take_number(&m->rest, size, m->error);
}

static Pickled *push(Machine *m, Pickled object)
{
    Pickled *copy = arena_copy(m->arena, &object, sizeof object);
    PUSH(m->arena, m->stack, copy);
    return copy;
}

// How many objects lie under the top `count`.
static size_t under(Machine *m, size_t count)
{
    require(m, m->stack.count >= count);
    return m->stack.count - MIN(count, m->stack.count);
}

static size_t under_mark(Machine *m)
{
    require(m, m->marks.count);
    size_t mark = m->marks.count ? m->marks.items[--m->marks.count] : 0;
    require(m, mark <= m->stack.count);
    return MIN(mark, m->stack.count);
}

// The last of the lowest `height` objects.
static Pickled *object_at(Machine *m, size_t height)
{
    require(m, height);
    return height ? m->stack.items[height - 1] : NEW(m->arena, Pickled);
}

static Pickled *top(Machine *m)
{
    return object_at(m, m->stack.count);
}

static Pickled *pop(Machine *m)
{
    Pickled *object = top(m);
    m->stack.count = under(m, 1);
    return object;
}

static void move_into(Machine *m, Pickled *container, size_t height)
{
    for (size_t i = height; i < m->stack.count; i++)
        PUSH(m->arena, container->parts, m->stack.items[i]);
    m->stack.count = height;
}

static void make_tuple(Machine *m, size_t height)
{
    Pickled tuple = {PICKLE_LIST};
    move_into(m, &tuple, height);
    push(m, tuple);
}

static void extend(Machine *m, PickleKind kind, size_t height)
{
    Pickled *container = object_at(m, height);
    move_into(m, container, height);
    // An object of a class that derives from list or dict is given its items in the same way.
    if (m->is_known || container->kind != PICKLE_CALL)
        require(m, container->kind == kind &&
                       (kind != PICKLE_DICT || container->parts.count % 2 == 0));
}

static void push_signed(Machine *m, size_t size)
{
    if (size > 8) {
        if (m->is_known)
            error_set(m->error, "it holds an integer of more than 64 bits");
        take_bytes(&m->rest, size, m->error);
        push(m, (Pickled){PICKLE_CALL, .string = "long integer"});
        return;
    }
    size_t unused = size ? 64 - 8 * size : 0;
    push(m, (Pickled){PICKLE_INT, .integer = (int64_t)(take(m, size) << unused) >> unused});
}

static void push_string(Machine *m, uint64_t size)
{
    Bytes text = take_bytes(&m->rest, size, m->error);
    push(m, (Pickled){PICKLE_STRING, .string = bytes_as_string(m->arena, text)});
}

static void push_line(Machine *m)
{
    const uint8_t *end = memchr(m->rest.start, '\n', m->rest.size);
    push_string(m, end ? (size_t)(end - m->rest.start) : m->rest.size);
    take(m, 1);
}

static void make_global(Machine *m)
{
    const Pickled *name = pop(m), *module = pop(m);
    require(m, name->kind == PICKLE_STRING && module->kind == PICKLE_STRING);
    if (m->error->failed)
        return;
    const char *global = arena_format(m->arena, "%.*s.%.*s", MAX_GLOBAL_PART, module->string,
                                      MAX_GLOBAL_PART, name->string);
    if (word_index(DICTS, global) < 0 && m->is_known && !m->is_known(global))
        error_set(m->error,
                  "its pickle asks for %s, which is refused; save only tensors, numbers and "
                  "strings, in dicts, lists and tuples",
                  global);
    push(m, (Pickled){PICKLE_GLOBAL, .string = global});
}

// The new object shares the parts of the tuple on top.
static void wrap(Machine *m, PickleKind kind)
{
    Pickled object = *pop(m);
    require(m, object.kind == PICKLE_LIST);
    object.kind = kind;
    if (kind == PICKLE_CALL) {
        const Pickled *callee = pop(m);
        require(m, callee->kind == PICKLE_GLOBAL);
        object.string = callee->string;
        if (!m->error->failed && word_index(DICTS, callee->string) >= 0) {
            // The items follow. An argument could only be what makes a default.
            EACH (argument, object.parts)
                require(m, (*argument)->kind == PICKLE_GLOBAL);
            object = (Pickled){PICKLE_DICT};
        }
    }
    push(m, object);
}

static void build(Machine *m)
{
    const Pickled *state = pop(m);
    Pickled *object = top(m);
    require(m, object->kind == PICKLE_DICT || object->kind == PICKLE_CALL);
    object->state = state;
}

// Picklers number the objects as they go, so the memo cannot outgrow the pickle.
static void remember(Machine *m, uint64_t place)
{
    require(m, place == m->memo.count);
    Pickled *object = top(m);
    PUSH(m->arena, m->memo, object);
}

static void recall(Machine *m, uint64_t place)
{
    require(m, place < m->memo.count);
    if (place < m->memo.count)
        PUSH(m->arena, m->stack, m->memo.items[place]);
}

static void execute(Machine *m, Opcode opcode)
{
    switch (opcode) {
    case PROTO: take(m, 1); break;
    case FRAME: take(m, 8); break;
    case MARK: PUSH(m->arena, m->marks, m->stack.count); break;
    case NONE: push(m, (Pickled){PICKLE_NONE}); break;
    case NEWTRUE:
    case NEWFALSE: push(m, (Pickled){PICKLE_BOOL, .integer = opcode == NEWTRUE}); break;
    case BININT1: push(m, (Pickled){PICKLE_INT, .integer = (int64_t)take(m, 1)}); break;
    case BININT2: push(m, (Pickled){PICKLE_INT, .integer = (int64_t)take(m, 2)}); break;
    case BININT: push_signed(m, 4); break;
    case LONG1: push_signed(m, take(m, 1)); break;
    case BINFLOAT:
        push(m, (Pickled){PICKLE_FLOAT, .real = (Cell){.u = __builtin_bswap64(take(m, 8))}.f});
        break;
    case SHORT_BINBYTES:
    case SHORT_BINUNICODE: push_string(m, take(m, 1)); break;
    case BINBYTES:
    case BINUNICODE: push_string(m, take(m, 4)); break;
    case EMPTY_DICT: push(m, (Pickled){PICKLE_DICT}); break;
    case EMPTY_SET:
    case EMPTY_LIST:
    case EMPTY_TUPLE: push(m, (Pickled){PICKLE_LIST}); break;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3: make_tuple(m, under(m, opcode - TUPLE1 + 1)); break;
    case FROZENSET:
    case TUPLE: make_tuple(m, under_mark(m)); break;
    case APPEND: extend(m, PICKLE_LIST, under(m, 1)); break;
    case ADDITEMS:
    case APPENDS: extend(m, PICKLE_LIST, under_mark(m)); break;
    case SETITEM: extend(m, PICKLE_DICT, under(m, 2)); break;
    case SETITEMS: extend(m, PICKLE_DICT, under_mark(m)); break;
    case BINPUT: remember(m, take(m, 1)); break;
    case LONG_BINPUT: remember(m, take(m, 4)); break;
    case MEMOIZE: remember(m, m->memo.count); break;
    case BINGET: recall(m, take(m, 1)); break;
    case LONG_BINGET: recall(m, take(m, 4)); break;
    case GLOBAL:
        push_line(m);
        push_line(m);
        make_global(m);
        break;
    case STACK_GLOBAL: make_global(m); break;
    case NEWOBJ:
    case REDUCE: wrap(m, PICKLE_CALL); break;
    case BINPERSID: wrap(m, PICKLE_PERSISTENT); break;
    case BUILD: build(m); break;
    default:
        error_set(m->error,
                  "its pickle has the instruction 0x%02x, which tensors and containers do not need",
                  opcode);
    }
}

const Pickled *pickle_read(Arena *arena, Bytes bytes, bool (*is_known)(const char *global),
                           Error *error)
{
    Machine m = {arena, bytes, is_known, error};
    for (int done = 0; done < MAX_INSTRUCTIONS && !error->failed; done++) {
        Opcode opcode = (Opcode)take(&m, 1);
        if (opcode == STOP) {
            require(&m, m.stack.count == 1);
            return error->failed ? NULL : top(&m);
        }
        execute(&m, opcode);
    }
    error_set(error, "its pickle has over %d instructions, which is the limit", MAX_INSTRUCTIONS);
    return NULL;
}
