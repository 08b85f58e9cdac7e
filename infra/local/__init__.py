"""The local stack: installs, patches and starts the emulator, and deploys the real template to it."""
