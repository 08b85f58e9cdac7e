package main

warn contains "every change is noted" if count(input.resource_changes) > 0
