/* Makes one call of prctl, and fails if that does. The arguments are the operation's number and its value. */

#include <stdlib.h>
#include <sys/prctl.h>

int main(int count, char **arguments) {
    return count != 3 || prctl(atoi(arguments[1]), atol(arguments[2]), 0, 0, 0) != 0;
}
