-- The tables of the application in docs/migration.md.
CREATE TABLE users (id int, name text, avatar_url text, private boolean);
CREATE TABLE follows (follower_id int, followee_id int, accepted boolean);
CREATE TABLE blocks (user_id int, target_id int);
CREATE TABLE mutes (user_id int, target_id int);
CREATE TABLE clubs (id int, name text, private boolean);
CREATE TABLE memberships (user_id int, club_id int);
CREATE TABLE activities (
    id int, user_id int, sport text, title text, distance_m int, visibility text, club_id int, created_at timestamptz
);
CREATE TABLE comments (id int, user_id int, activity_id int, parent_id int, body text, created_at timestamptz);
CREATE TABLE kudos (user_id int, activity_id int, created_at timestamptz);
CREATE TABLE shares (user_id int, activity_id int, created_at timestamptz);
CREATE TABLE outbox (request text);

INSERT INTO users VALUES (1, 'Ana', NULL, false), (2, 'Bo', NULL, false), (3, 'Cy', NULL, true), (4, 'Di', NULL, false);
INSERT INTO follows VALUES (1, 2, true), (4, 1, true), (4, 3, true), (2, 3, false);
INSERT INTO blocks VALUES (2, 5);
INSERT INTO clubs VALUES (1, 'Harbour', true), (2, 'Hills', false);
INSERT INTO memberships VALUES (1, 1), (3, 1), (2, 2);
INSERT INTO activities VALUES
    (1, 2, 'Run', 'Hill run', 9000, NULL, 2, '2024-01-01'),
    (2, 3, 'Swim', 'Pier', 1500, 'public', 1, '2024-01-02'),
    (3, 3, 'Swim', 'Alone', NULL, 'private', 1, '2024-01-03');
INSERT INTO comments VALUES
    (1, 3, 1, NULL, 'Steep!', '2024-01-04'), (2, 2, 1, 1, 'NULL', '2024-01-05'), (3, 1, 2, NULL, 'Cold?', '2024-01-06');
INSERT INTO kudos VALUES (3, 1, '2024-01-08'), (1, 1, '2024-01-07');
INSERT INTO shares VALUES (1, 1, '2024-01-01 12:00');
