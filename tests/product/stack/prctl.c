/* Makes the call of prctl that its argument names, and fails if that is refused. */

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

int main(int count, char **arguments) {
    const char *name = arguments[count - 1];
    if (strcmp(name, "pdeathsig") == 0) return prctl(PR_SET_PDEATHSIG, SIGTERM, 0, 0, 0) != 0;
    if (strcmp(name, "no-new-privs") == 0) return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0;
    /* Lambda allows this one. */
    return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) != 0;
}
