#!/usr/bin/env escript
%% Answers the questions of erlang_test.go with the call that RabbitMQ makes.
%% A line of input is a pattern and some names, in hexadecimal, between commas.
main(_) ->
    ok = io:setopts([binary]),
    answer(io:get_line("")).

answer(eof) -> ok;
answer(Line) ->
    [Source | Names] = [binary:decode_hex(F) || F <- binary:split(string:chomp(Line), <<",">>, [global])],
    case re:compile(Source) of
        {ok, Pattern} -> io:put_chars([[verdict(Name, Pattern) || Name <- Names], $\n]);
        {error, _} -> io:put_chars("refused\n")
    end,
    answer(io:get_line("")).

verdict(Name, Pattern) ->
    case re:run(Name, Pattern, [{capture, none}, report_errors, {match_limit, 100000}]) of
        match -> $1;
        nomatch -> $0;
        {error, _} -> $?
    end.
